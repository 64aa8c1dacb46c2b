// Keeps the live part of a page up to date. It changes only what differs, so that focus, a selection,
// a scroll position, open details and a click under way all survive.
"use strict";
{
    // What a node stands for. A button or link never takes on another meaning while it is pressed.
    function identity(node) {
        if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
        const link = node.matches("li, tr") ? node.querySelector("a[href]") : node;
        const address = link?.getAttribute("formaction") ?? link?.getAttribute("href");
        const term = node.firstElementChild?.matches("dt, summary") && node.firstElementChild.textContent;
        return [node.nodeName, node.id, node.classList[0], address, term || ""].join(" ");
    }

    function patch(old, fresh) {
        if (old.isEqualNode(fresh)) return;
        if (old.nodeType !== Node.ELEMENT_NODE) return patchText(old, fresh.data);
        if (old.matches("details")) fresh.toggleAttribute("open", old.open);
        for (const name of old.getAttributeNames()) {
            if (!fresh.hasAttribute(name)) old.removeAttribute(name);
        }
        for (const {name, value} of fresh.attributes) old.setAttribute(name, value);
        patchChildren(old, fresh);
    }

    function worth(node) {
        if (node.nodeType !== Node.ELEMENT_NODE) return 1;
        const isInUse = node.matches(":focus-within, [open], :has([open])") || node.contains(getSelection().anchorNode);
        return isInUse ? 10000 : 10;
    }

    // Keeps the most valuable sequence of children that both have. None is moved, since that would reset it too.
    function patchChildren(old, fresh) {
        const olds = [...old.childNodes], wanted = [...fresh.childNodes];
        const has = olds.map(identity), wants = wanted.map(identity), worths = olds.map(worth);
        // kept[o][w] is the most that can be kept from these two places on.
        const kept = Array.from({length: olds.length + 1}, () => new Uint32Array(wanted.length + 1));
        for (let o = olds.length - 1; o >= 0; o--) {
            for (let w = wanted.length - 1; w >= 0; w--) {
                const ifPaired = has[o] === wants[w] ? worths[o] + kept[o + 1][w + 1] : 0;
                kept[o][w] = Math.max(ifPaired, kept[o + 1][w], kept[o][w + 1]);
            }
        }
        for (let o = 0, w = 0; o < olds.length || w < wanted.length;) {
            if (has[o] === wants[w] && kept[o][w] === worths[o] + kept[o + 1][w + 1]) patch(olds[o++], wanted[w++]);
            else if (o < olds.length && kept[o + 1][w] === kept[o][w]) olds[o++].remove();
            else old.insertBefore(wanted[w++], olds[o] ?? null);
        }
    }

    // A log grows at its end and, once it is full, loses its start.
    function patchText(old, text) {
        const box = old.parentElement;
        const lost = box.matches("[data-tail]") ? lostAtStart(old.data, text) : 0;
        if (lost) {
            const fromEnd = box.scrollHeight - box.scrollTop;
            old.deleteData(0, lost);
            box.scrollTop = box.scrollHeight - fromEnd;
        }
        const before = old.data;
        let same = 0;
        while (same < before.length && before[same] === text[same]) same++;
        old.replaceData(same, before.length - same, text.slice(same));
    }

    function lostAtStart(before, after) {
        const opening = after.slice(0, 100);
        for (let at = before.indexOf(opening); opening && at >= 0; at = before.indexOf(opening, at + 1)) {
            if (after.startsWith(before.slice(at))) return at;
        }
        return 0;
    }

    function isBeingRead(text) {
        const selection = getSelection();
        const isSelected = !selection.isCollapsed && text.contains(selection.anchorNode);
        return isSelected || text.scrollHeight - text.scrollTop - text.clientHeight > 20;
    }

    function followingTails(live, change) {
        const tails = () => [...live.querySelectorAll("[data-tail]")];
        const held = tails().filter(isBeingRead);
        change();
        for (const text of tails()) {
            if (!held.includes(text)) text.scrollTop = text.scrollHeight;
        }
    }

    // Returns why it couldn't, as the warning's parts name it.
    async function refresh(live) {
        const response = await fetch(live.dataset.url, {redirect: "manual", signal: AbortSignal.timeout(15000)});
        if (response.type === "opaqueredirect" || response.status === 401) return "login";
        if (!response.ok) return {403: "forbidden", 404: "deleted"}[response.status] ?? "unanswered";
        const template = document.createElement("template");
        template.innerHTML = await response.text();
        followingTails(live, () => patchChildren(live, template.content));
        return null;
    }

    document.addEventListener("DOMContentLoaded", async () => {
        const live = document.getElementById("quartz-live");
        if (!live) return;
        const warning = document.getElementById("quartz-stale");
        const interval = Number(live.querySelector("[data-interval]")?.dataset.interval ?? 1000);
        for (const text of live.querySelectorAll("[data-tail]")) text.scrollTop = text.scrollHeight;
        while (!live.querySelector("[data-final]")) {
            await new Promise(resolve => setTimeout(resolve, warning.hidden ? interval : 5000));
            if (document.hidden) continue;
            const why = await refresh(live).catch(() => "unanswered");
            for (const part of warning.querySelectorAll("[data-why]")) part.hidden = part.dataset.why !== why;
            warning.hidden = !why;
        }
    });
}
