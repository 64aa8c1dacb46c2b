// Keeps the live part of a page up to date.
"use strict";
{
    // Changes only what differs, so that focus, a selection and a click under way all survive.
    function patch(old, fresh) {
        if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
            old.replaceWith(fresh);
        } else if (old.nodeType !== Node.ELEMENT_NODE) {
            if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
        } else if (old.getAttribute("formaction") !== fresh.getAttribute("formaction")) {
            old.replaceWith(fresh); // A button never takes on another meaning while it is pressed.
        } else if (!old.isEqualNode(fresh)) {
            for (const name of old.getAttributeNames()) {
                if (!fresh.hasAttribute(name)) old.removeAttribute(name);
            }
            for (const {name, value} of fresh.attributes) old.setAttribute(name, value);
            patchChildren(old, fresh);
        }
    }

    function patchChildren(old, fresh) {
        const olds = [...old.childNodes], wanted = [...fresh.childNodes];
        wanted.forEach((node, index) => olds[index] ? patch(olds[index], node) : old.append(node));
        olds.slice(wanted.length).forEach(node => node.remove());
    }

    function followingTails(live, change) {
        const tails = () => [...live.querySelectorAll("[data-tail]")];
        const scrolledUp = tails().filter(text => text.scrollHeight - text.scrollTop - text.clientHeight > 20);
        change();
        for (const text of tails()) {
            if (!scrolledUp.includes(text)) text.scrollTop = text.scrollHeight;
        }
    }

    async function refresh(live) {
        const response = await fetch(live.dataset.url, {redirect: "error", signal: AbortSignal.timeout(15000)});
        if (!response.ok) throw new Error(response.statusText);
        const template = document.createElement("template");
        template.innerHTML = await response.text();
        followingTails(live, () => patchChildren(live, template.content));
    }

    document.addEventListener("DOMContentLoaded", async () => {
        const live = document.getElementById("quartz-live");
        if (!live) return;
        const warning = document.getElementById("quartz-stale");
        const interval = Number(live.querySelector("[data-interval]")?.dataset.interval ?? 1000);
        for (const text of live.querySelectorAll("[data-tail]")) text.scrollTop = text.scrollHeight;
        while (!live.querySelector("[data-final]")) {
            await new Promise(resolve => setTimeout(resolve, warning.hidden ? interval : 5000));
            if (!document.hidden) warning.hidden = await refresh(live).then(() => true, () => false);
        }
    });
}
