// Asks before anything leaves a form that has edits.
"use strict";
document.addEventListener("DOMContentLoaded", () => {
    const mark = document.querySelector("[data-unsaved]");
    const form = mark?.closest("form");
    if (!form) return;

    // Not events: removing a row, a popup and an autocomplete change a form without one.
    const contents = () => JSON.stringify([...new FormData(form)], (_, value) => value instanceof File ? value.name : value);
    const opened = contents();
    const hasEdits = () => "sent" in mark.dataset || contents() !== opened;
    let isLeaving = false;

    function ask(event) {
        if (event.defaultPrevented || !hasEdits()) return;
        isLeaving = window.confirm(mark.dataset.unsaved);
        if (!isLeaving) event.preventDefault();
    }

    document.addEventListener("submit", event => {
        if (event.target === form) isLeaving = true;
        else ask(event);
    });

    // On the window, so that it comes after the scripts whose links lead nowhere.
    window.addEventListener("click", event => {
        const link = event.target.closest?.("a[href]");
        if (!link || link.target || /^(#|javascript:)/.test(link.getAttribute("href"))) return;
        // No other page knows that it is in a popup, so there would be no way back to this one.
        if (form.elements._popup) link.target = "_blank";
        else if (!(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) ask(event);
    });

    // For Back, Reload and closing the tab, where the browser has its own words.
    window.addEventListener("beforeunload", event => {
        if (!isLeaving && hasEdits()) event.preventDefault();
        isLeaving = false;
    });
});
