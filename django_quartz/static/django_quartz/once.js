// A double click would run a job twice, or give it two triggers.
"use strict";
{
    const PATIENCE = 5000;
    const pressedAt = new WeakMap();

    // On the window, so that it comes after any question that may cancel the press.
    window.addEventListener("submit", event => {
        const button = event.submitter ?? event.target;
        if (event.timeStamp < pressedAt.get(button) + PATIENCE) event.preventDefault();
        if (!event.defaultPrevented) pressedAt.set(button, event.timeStamp);
    });
}
