// What makes the forms quicker to use. They work without it.
"use strict";
{
    const nameOf = input => input.name?.replace(/^triggers-[^-]+-/, "");
    const partsOf = row => row.querySelectorAll("input, select, textarea");

    // The preview of a trigger's fires

    const pending = new WeakMap();
    const timingOf = editor => editor.dataset.fields.split(" ");

    function previewSoon(editor) {
        pending.get(editor)?.abort();
        const controller = new AbortController();
        pending.set(editor, controller);
        setTimeout(() => controller.signal.aborted || preview(editor, controller.signal), 200);
    }

    async function preview(editor, signal) {
        const names = timingOf(editor);
        const query = new URLSearchParams({id: editor.dataset.id});
        for (const input of partsOf(editor)) {
            const isSent = input.type !== "checkbox" || input.checked;
            if (isSent && names.includes(nameOf(input))) query.append(nameOf(input), input.value);
        }
        const answer = await fetch(`${editor.dataset.url}?${query}`, {redirect: "error"})
            .then(response => response.json())
            .catch(() => ({html: "", errors: {}}));
        if (signal.aborted) return;
        const box = editor.querySelector(".quartz-preview");
        box.innerHTML = answer.html;
        editor.querySelectorAll(".field-schedule > .errorlist").forEach(list => list.remove());
        editor.querySelector(".field-schedule").classList.remove("errors");
        for (const name of names) {
            const row = editor.querySelector(`[name$="${name}"]`).closest(".quartz-input, .form-row");
            showErrors(row, answer.errors[name]);
        }
        if (answer.errors.__all__) box.textContent = answer.errors.__all__.join(" ");
    }

    function showErrors(row, messages = []) {
        row.querySelectorAll(".errorlist").forEach(list => list.remove());
        [row, ...row.querySelectorAll(".errors")].forEach(element => element.classList.remove("errors"));
        partsOf(row).forEach(input => input.setAttribute("aria-invalid", messages.length > 0));
        if (!messages.length) return;
        const list = Object.assign(document.createElement("ul"), {className: "errorlist quartz-live-error"});
        list.setAttribute("role", "alert");
        list.append(...messages.map(text => Object.assign(document.createElement("li"), {textContent: text})));
        row.append(list);
        row.closest("details")?.setAttribute("open", "");
    }

    // Rows of data

    const rowsOf = map => [...map.querySelectorAll(".quartz-data-row")];

    function clear(row) {
        const [key, type, value] = partsOf(row);
        key.value = value.value = "";
        type.value = "text";
    }

    function keepBlankRow(map) {
        const last = rowsOf(map).at(-1);
        const [key, , value] = partsOf(last);
        if (!key.value && !value.value) return;
        const row = last.cloneNode(true);
        row.querySelector("input").removeAttribute("id");
        clear(row);
        last.after(row);
    }

    // A key that names one of the target's parameters gets that parameter's type.
    function suggestType(row) {
        const [key, type, value] = partsOf(row);
        const parameters = [...document.querySelectorAll("#quartz-target [data-key]")];
        const parameter = parameters.find(item => item.dataset.key === key.value.trim());
        if (parameter && !value.value) type.value = parameter.dataset.type;
    }

    // The target's description and defaults

    function showTarget(path) {
        const template = [...document.querySelectorAll("template[data-target]")].find(t => t.dataset.target === path);
        document.getElementById("quartz-target").replaceChildren(template?.content.cloneNode(true) ?? "");
        for (const [name, label] of Object.entries(JSON.parse(template?.dataset.defaults ?? "{}"))) {
            const field = document.getElementById(`id_${name}`);
            if (field.options) field.options[0].textContent = label;
            else field.placeholder = label;
        }
    }

    // A calendar's year, which turns without leaving the form

    async function showYear(link) {
        const response = await fetch(link.href, {redirect: "error"});
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        document.getElementById("quartz-year").replaceChildren(...page.getElementById("quartz-year").childNodes);
        document.querySelector(`#quartz-year [rel=${link.rel}]`).focus();
    }

    document.addEventListener("input", ({target}) => {
        const row = target.closest(".quartz-data-row");
        const editor = target.closest(".quartz-editor[data-url]");
        if (row) {
            if (target.matches("input")) suggestType(row);
            keepBlankRow(row.parentElement);
        } else if (editor && timingOf(editor).includes(nameOf(target))) {
            previewSoon(editor);
        } else if (target.id === "id_target") {
            showTarget(target.value);
        }
        // It was about other values, so saving asks again. Enter in a field still presses its button.
        const question = target.form?.querySelector(".quartz-question");
        question?.setAttribute("inert", "");
        question?.querySelector("button").removeAttribute("value");
    });

    // The expression is a textarea only so that pasted lines stay apart. Enter does what it does in an input.
    document.addEventListener("keydown", event => {
        if (event.key !== "Enter" || event.isComposing || !event.target.matches(".quartz-expression")) return;
        event.preventDefault();
        [...event.target.form.elements].find(element => element.type === "submit")?.click();
    });

    document.addEventListener("click", event => {
        const row = event.target.closest(".quartz-remove")?.parentElement;
        if (row && row !== rowsOf(row.parentElement).at(-1)) row.remove();
        const arrow = event.target.closest("#quartz-year a[rel]");
        if (arrow) {
            event.preventDefault();
            showYear(arrow).catch(() => location.assign(arrow.href));
        }
    });

    document.addEventListener("DOMContentLoaded", () => {
        // The links beside a choice lead to what is chosen. django-unfold sees to that only in its own widget.
        window.django?.jQuery(document).on("django:update-related", ({target}) => {
            for (const link of target.parentElement.querySelectorAll("[data-href-template]")) {
                if (target.value) link.href = link.dataset.hrefTemplate.replace("__fk__", target.value);
                else link.removeAttribute("href");
            }
        });
        // A popup sends no event of the browser's when it adds or renames a calendar in a select.
        new MutationObserver(changes => {
            for (const {target} of changes) {
                const editor = target.closest("select")?.closest(".quartz-editor[data-url]");
                if (editor && !editor.closest(".empty-form")) previewSoon(editor);
            }
        }).observe(document.body, {childList: true, subtree: true});
        // A form that has come back shows what was typed, not what is stored.
        if (!document.querySelector("[data-sent]")) return;
        document.querySelector("#quartz .errorlist li")?.scrollIntoView({block: "center"});
        const path = document.getElementById("id_target")?.value;
        if (path && document.querySelector(`template[data-target="${CSS.escape(path)}"]`)) showTarget(path);
        for (const editor of document.querySelectorAll(".quartz-editor[data-url]")) {
            if (!editor.querySelector(".errorlist") && !editor.closest(".empty-form")) previewSoon(editor);
        }
    });
}
