// Text of ours whose contrast with what lies behind it, as WCAG defines that, is under 3.
() => {
    const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = colours => {
        for (const colour of colours) {
            pixel.fillStyle = colour;
            pixel.fillRect(0, 0, 1, 1);
        }
        const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map(
            value => (value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = box => box ? [...behind(box.parentElement), getComputedStyle(box).backgroundColor] : ["white"];
    const hasText = box => box.matches("select, input[type=text]")
        || [...box.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const ours = `:is(#quartz-live, #result_list td, .quartz-form, .quartz-page) :not(option), #result_list td,
        #quartz [class*="quartz-"], #quartz [class*="quartz-"] :not(option), select[name=action]`;
    return [...document.querySelectorAll(ours)].filter(box => box.checkVisibility() && hasText(box)).flatMap(box => {
        const style = getComputedStyle(box);
        const ink = box instanceof SVGElement ? style.fill : style.color;
        const ratio = luminance([...behind(box), ink]) / luminance(behind(box));
        return Math.max(ratio, 1 / ratio) < 3 ? [`${box.outerHTML.slice(0, 80)}: ${ink}`] : [];
    });
}
