import io
import itertools
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import django
import pytest
from django.db import connection
from django.utils.log import AdminEmailHandler

from django_quartz import Every, job, schedule
from django_quartz.alerts import outbox
from django_quartz.models import Alert, Delivery, Execution
from django_quartz.signals import alert_changed, execution_finished
from django_quartz.testing import ManualScheduler
from tests.alerts.jobs import Clumsy, flaky, mended, open_alerts
from tests.alerts.smtp import mail_server
from tests.examples import blocks, file_of
from tests.support import START, at, make_job, wait_until


@pytest.fixture
def smtp(settings):
    with mail_server() as server:
        if django.VERSION >= (6, 1):
            settings.MAILERS = {
                "default": {"OPTIONS": {"host": "127.0.0.1", "port": server.server_address[1]}}
            }
        else:
            for name, value in server.settings.items():
                setattr(settings, name, value)
        yield server


@pytest.fixture
def add_handler():
    added = []

    def add(name, handler):
        added.append((logging.getLogger(name), handler))
        logging.getLogger(name).addHandler(handler)

    yield add
    for logger, handler in added:
        logger.removeHandler(handler)


def test_a_mail_that_the_server_turned_away_goes_once_it_is_back_even_after_a_restart(db, smtp, caplog):
    smtp.refuses = True
    with ManualScheduler(START) as scheduler:
        make_job(flaky).run_now()
        scheduler.advance(minutes=1)
    assert smtp.calls > 3
    smtp.refuses = False
    with ManualScheduler(at(minutes=1)) as scheduler:
        scheduler.advance(hours=2)
    [mail] = smtp.mails
    assert "DEFAULT.job failed once" in mail["Subject"]
    assert [record.name for record in caplog.records].count("django.quartz.alerts") == 1
    assert not Delivery.objects.exists()


@pytest.mark.filterwarnings("error:::django_quartz.mail")
def test_a_server_that_never_answers_is_hung_up_on_and_tried_again(scheduler, smtp, monkeypatch):
    monkeypatch.setattr("django_quartz.mail._TIMEOUT", 0.05)
    smtp.answers.clear()
    make_job(flaky).run_now()
    scheduler.run_due()
    monkeypatch.setattr("django_quartz.mail._TIMEOUT", 30)
    smtp.answers.set()
    scheduler.advance(minutes=1)
    [mail] = smtp.mails
    assert (mail["To"], mail["Subject"][:9], smtp.calls) == ("ops@example.com", "[Django] ", 2)


@pytest.mark.parametrize("turn", range(1, 6))
def test_one_node_takes_a_mail_whenever_another_cuts_in(scheduler, turn):
    alert = Alert.objects.create(kind="failing", subject="job", opened_at=START)
    node_id, queries, taken = scheduler._member.id, itertools.count(1), []
    outbox.post([outbox.Change(alert, None)], node_id, START)

    def cut_in(execute, *arguments):
        if next(queries) == turn:
            taken.extend(outbox.take(node_id, {"log": 0, "mail": 1}))
        return execute(*arguments)

    with connection.execute_wrapper(cut_in):
        taken.extend(outbox.take(node_id, {"log": 0, "mail": 1}))
    assert len(taken) == 1


def test_a_receiver_that_raises_is_told_again_in_order_and_the_others_once(
    scheduler, connect, heard, mailoutbox
):
    told = []

    @connect
    def unreliable(alert, **_):
        if scheduler.now < at(minutes=1):
            raise OSError("down")
        told.append(alert.resolved_at)

    make_job(flaky).run_now()
    scheduler.run_due()
    mended.set()
    Execution.objects.get().run_again()
    scheduler.advance(minutes=10)
    assert told == [None, START]
    assert heard == [("failing", "opened"), ("failing", "resolved")]
    assert len(mailoutbox) == 1


def test_flapping_builds_no_backlog_for_a_receiver_that_is_down(scheduler, connect):
    @connect
    def down(**_):
        raise OSError("down")

    for number in range(40):
        schedule(flaky, START, data={"fail": number % 2 == 0})
    scheduler.run_due()
    assert Delivery.objects.filter(recipient__endswith="down").count() == 20


def test_a_receiver_that_never_takes_it_is_given_up_on(scheduler, connect, caplog):
    connect(lambda **_: 1 / 0)
    make_job(flaky).run_now()
    scheduler.run_due()
    scheduler.jump(days=8)
    scheduler.run_due()
    assert not Delivery.objects.exists()
    assert "Gave up on telling" in caplog.text


def test_a_receiver_that_a_deploy_has_renamed_gets_what_the_old_one_missed(db, connect, heard):
    told = []
    with ManualScheduler(START) as scheduler:
        old = connect(lambda **_: 1 / 0)
        make_job(flaky).run_now()
        scheduler.run_due()
    alert_changed.disconnect(old)

    @connect
    async def new(alert, **_):
        told.append(alert.subject)

    with ManualScheduler(START) as scheduler:
        scheduler.advance(minutes=1)
    assert (told, heard) == (["DEFAULT.job"], [("failing", "opened")])


def test_a_server_and_a_receiver_that_hang_hold_up_no_fire_and_no_other_alert(make_scheduler, smtp, connect):
    told, released = [], threading.Event()

    @connect
    def hangs(alert, **_):
        if alert.subject == "DEFAULT.first":
            released.wait(60)
        told.append(alert.subject)

    smtp.answers.clear()
    make_scheduler(threads=1, misfire_threshold=3600).start()
    make_job(flaky, "first").run_now()
    wait_until(lambda: smtp.calls)
    make_job(flaky, "second").run_now()
    wait_until(lambda: told == ["DEFAULT.second"])
    smtp.answers.set()
    released.set()
    wait_until(lambda: len(smtp.mails) == len(told) == 2)


def test_a_listeners_error_holds_up_no_fire_while_the_server_hangs(make_scheduler, smtp, monkeypatch):
    monkeypatch.setattr("django_quartz.mail._SECONDS_TO_WAIT", 0)
    monkeypatch.setattr("django_quartz.mail._TIMEOUT", None)
    smtp.answers.clear()
    node = make_scheduler(threads=1, misfire_threshold=3600)
    node.add_listener(Clumsy())
    node.start()
    make_job().add_trigger(Every(seconds=0.01, repeat=2))
    wait_until(lambda: Execution.objects.filter(status="succeeded").count() == 3)
    smtp.answers.set()
    [mail] = wait_until(lambda: smtp.mails)
    assert "Clumsy.job_was_executed failed" in mail["Subject"]


def test_a_failure_just_before_the_only_node_stops_is_told(make_scheduler, mailoutbox):
    make_job(flaky).run_now()
    node = make_scheduler(once=True)
    node.start()
    assert node.wait(30)
    assert (len(mailoutbox), list(Alert.objects.values_list("kind", flat=True))) == (1, ["failing"])


def test_a_stuck_run_has_an_alert_with_its_stack_until_it_ends(make_scheduler, mailoutbox):
    begun, released = threading.Event(), threading.Event()

    @job
    def deaf():
        begun.set()
        released.wait(60)

    detail = make_job(deaf, alert_after=2)
    detail.run_now()
    make_scheduler(kill_after=0, misfire_threshold=3600).start()
    assert begun.wait(30)
    detail.executions.stop()
    wait_until(lambda: mailoutbox)
    assert open_alerts() == [("stuck", "DEFAULT.job")]
    released.set()
    wait_until(lambda: not open_alerts())
    [mail] = mailoutbox
    assert "released.wait(60)" in mail.body


@pytest.mark.parametrize("name", ["", "django", "django.quartz"])
@pytest.mark.parametrize("debug", [True, False])
def test_every_failure_reaches_other_handlers_once(scheduler, settings, add_handler, mailoutbox, name, debug):
    settings.DEBUG = debug
    add_handler(name, logging.StreamHandler(console := io.StringIO()))
    make_job(flaky, alert_after=9).add_trigger(Every(seconds=1), start_at=START)
    assert len(scheduler.advance(seconds=2)) == console.getvalue().count("Traceback") == 3
    assert mailoutbox == []


def test_a_mail_handler_on_our_own_logger_still_gets_each_failure(
    scheduler, add_handler, monkeypatch, mailoutbox
):
    add_handler("django.quartz", AdminEmailHandler())
    monkeypatch.setattr(logging.getLogger("django.quartz"), "propagate", False)
    make_job(flaky).add_trigger(Every(seconds=1), start_at=START)
    scheduler.advance(seconds=2)
    assert sorted("Alert" in mail.subject for mail in mailoutbox) == [False, False, False, True]


def test_a_projects_own_mail_handler_is_used_and_tried_again(scheduler, add_handler, monkeypatch, smtp):
    class Prefixing(AdminEmailHandler):
        def send_mail(self, subject, *args, **kwargs):
            super().send_mail(f"URGENT {subject}", *args, **kwargs)

    add_handler("django.quartz.alerts", Prefixing())
    monkeypatch.setattr(logging.getLogger("django.quartz.alerts"), "propagate", False)
    smtp.refuses = True
    make_job(flaky).run_now()
    scheduler.run_due()
    smtp.refuses = False
    scheduler.advance(minutes=1)
    assert ["URGENT" in mail["Subject"] for mail in smtp.mails] == [True]


@pytest.mark.parametrize("name", ["django.quartz.alerts", ""])
def test_a_mail_handler_that_is_down_neither_stops_nor_repeats_anothers_mail(
    scheduler, add_handler, mailoutbox, name
):
    class Down(AdminEmailHandler):
        def send_mail(self, *args, **kwargs):
            raise OSError("down")

    add_handler(name, Down())
    make_job(flaky).run_now()
    scheduler.advance(minutes=1)
    assert len(mailoutbox) == 1


def test_a_filter_on_the_alerts_logger_applies_to_the_mail(scheduler, monkeypatch, mailoutbox):
    logger = logging.getLogger("django.quartz.alerts")
    monkeypatch.setattr(
        logger, "filters", [*logger.filters, lambda record: "noisy" not in record.alert.subject]
    )
    for name in ("noisy", "vital"):
        make_job(flaky, name).run_now()
    scheduler.run_due()
    assert ["vital" in mail.subject for mail in mailoutbox] == [True]


def test_a_listener_and_a_receiver_that_raise_on_each_run_send_one_mail_each(scheduler, mailoutbox, caplog):
    def clumsy(execution, **_):
        raise KeyError(execution.pk)

    scheduler.add_listener(Clumsy())
    execution_finished.connect(clumsy)
    make_job().add_trigger(Every(seconds=1), start_at=START)
    scheduler.advance(seconds=4)
    execution_finished.disconnect(clumsy)
    assert (len(caplog.records), len(mailoutbox)) == (10, 2)


def test_the_manuals_webhook_posts_each_change_and_is_tried_again(scheduler, settings):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(503 if len(posts) == 1 else 200)
            self.end_headers()

    [recipe] = [
        block for block in blocks("docs/monitoring.md", "python") if file_of(block) == "shop/alerts.py"
    ]
    names = {"__name__": "shop.alerts"}
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        settings.ALERT_WEBHOOK = f"http://127.0.0.1:{server.server_port}/"
        exec(recipe, names)
        try:
            detail = make_job(flaky, "<!channel>")
            detail.run_now()
            detail.add_trigger(at(seconds=30), data={"fail": False})
            scheduler.advance(minutes=1)
        finally:
            alert_changed.disconnect(names["post_to_chat"])
            server.shutdown()
    assert posts[0] == posts[1]
    assert "DEFAULT.&lt;!channel&gt; failed once" in posts[1]
    assert posts[2:] == ["Resolved: DEFAULT.&lt;!channel&gt; (failing). A run succeeded."]
