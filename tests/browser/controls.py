"""The controls that belong to the admin or its theme, used as a person would."""

from django.conf import settings


def tick(page, row):
    page.locator(f"[name=_selected_action][value='{row.pk}']").check()


def run_action(page, label):
    page.locator("select[name=action]").select_option(label=label)
    with page.expect_navigation():
        page.locator("button[name=index]").click()


def search(page, text):
    box = page.locator("#quartz input[name=q]:visible")
    box.fill(text)
    with page.expect_navigation():
        box.press("Enter")


def open_filters(page):
    if settings.ADMIN_THEME == "unfold":
        page.locator("#quartz a", has_text="Filters").first.click()
    elif settings.ADMIN_THEME == "grappelli":
        page.get_by_role("link", name="Filter", exact=True).click()


def choose_filter(page, label):
    open_filters(page)
    menu = page.locator("#quartz select", has=page.locator("option", has_text=label))
    with page.expect_navigation():
        if settings.ADMIN_THEME == "jazzmin":
            menu.locator("+ .ts-wrapper").click()
            page.locator(".ts-dropdown").get_by_role("option", name=label).click()
            page.get_by_role("button", name="Search").click()
        elif settings.ADMIN_THEME == "grappelli":
            menu.select_option(label=label)
        else:
            page.locator("#changelist-filter").get_by_role("link", name=label).click()
