// django-unfold takes a click on Django's "Add another" for one on its own link, whose markup it then misses.
"use strict";
document.addEventListener("click", ({target}) => {
    const link = target.closest("#triggers-group .add-row a");
    link?.addEventListener("click", event => event.stopPropagation(), {once: true});
}, {capture: true});
