// Carries what the live part says about the form to the places on the form that it concerns.
"use strict";
document.addEventListener("DOMContentLoaded", () => {
    const live = document.getElementById("quartz-live");
    if (!live) return;
    const copied = new Map();
    new MutationObserver(() => {
        for (const {dataset} of live.querySelectorAll("[data-copy-to]")) {
            const place = document.getElementById(dataset.copyTo);
            if (!place || copied.get(place) === dataset.html) continue;
            place.innerHTML = dataset.html;
            copied.set(place, dataset.html);
        }
    }).observe(live, {subtree: true, childList: true, attributes: true});
});
