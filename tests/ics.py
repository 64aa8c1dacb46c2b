"""Writes iCalendar files."""


def event(*lines, name="Closed"):
    """Spaces part the lines, and ~ stands for a space within one."""
    return ["BEGIN:VEVENT", f"SUMMARY:{name}", *_split(lines), "END:VEVENT"]


def ics(*components):
    lines = [line for component in components for line in component]
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *lines, "END:VCALENDAR", ""])


def _split(texts):
    return [line.replace("~", " ") for text in texts for line in text.split()]
