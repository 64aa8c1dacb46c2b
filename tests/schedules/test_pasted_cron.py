import pickle

import pytest

from django_quartz.schedules import CalendarRules, Cron, InvalidSchedule

from .helpers import BERLIN

TOKYO = "Asia/Tokyo"
CRONTAB = (
    'SHELL=/bin/sh\r\nMAILTO=""\r\nCRON_TZ=Asia/Tokyo\r\n# m h dom mon dow\r\n0 9 * * *\t/opt/x/report\r\n'
)


@pytest.mark.parametrize(
    ("pasted", "expression", "tz"),
    [
        ("30 7 * * 1-5 /usr/bin/backup", "30 7 * * 1-5", None),
        ("30 7 * * * root cd /srv && make >/dev/null 2>&1 # nightly", "30 7 * * *", None),
        ("30 7 * * * python manage.py clearsessions", "30 7 * * *", None),
        ("30 7 * * * monitor.sh", "30 7 * * *", None),
        ("30 7 * * * TZ=Asia/Tokyo $HOME/report", "30 7 * * *", None),
        ("@daily curl https://example.com/ping", "@daily", None),
        ("0 0 9 ? * FRI#3 # payroll", "0 0 9 ? * FRI#3", None),
        ("0 0 9 ? * MON - FRI", "0 0 9 ? * MON-FRI", None),
        (r"0 9 \* \* \*", "0 9 * * *", None),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "0 9 * * *", TOKYO),
        ("'TZ=Asia/Tokyo 0 0 9 * * ?'", "0 0 9 * * ?", TOKYO),
        ("0 9 * * * Asia/Tokyo", "0 9 * * *", TOKYO),
        ("# 0 8 * * * /bin/old\n0 9 * * * venv/bin/python -m app >log", "0 9 * * *", None),
        ("@daily Rscript /srv/a.R \\\n 2>&1", "@daily", None),
        (CRONTAB, "0 9 * * *", TOKYO),
        ("cron(15 10 * * ? *)", "0 15 10 * * ?", "UTC"),
        ('schedule_expression = "cron(0 18 ? * 2-6 2030)"', "0 0 18 ? * 2-6 2030", "UTC"),
        ("cron('0 4 * * 1')", "0 4 * * 1", None),
        ("  - cron: '0 9 * * 1'  # Mondays", "0 9 * * 1", None),
        ('"schedule": "@daily",', "@daily", None),
    ],
)
def test_the_expression_is_found_in_what_surrounds_it(pasted, expression, tz):
    cron = Cron(pasted)
    assert (cron.expression, cron.tz) == (expression, tz)


@pytest.mark.parametrize(
    ("pasted", "phrases"),
    [
        ("H 4 * * *", ["Jenkins", "'0 4 * * *'"]),
        ("H/15 H(2-7) H * THU", ["Jenkins", "'*/15 2 1 * THU'"]),
        ("0 H 4 * * ?", ["Jenkins"]),
        ("@every 1h30m", ["Go's", "1 hour 30 minutes", "Every(hours=1, minutes=30)"]),
        ("@every 500ms", ["Use an interval"]),
        ("rate(5 minutes)", ["AWS", "Every(minutes=5)"]),
        ("every 2 months", ["Every(months=2)"]),
        ("at(2027-01-01T09:00:00)", ["AWS", "fires once"]),
        ("15 10 * * ? *", ["AWS", "'0 15 10 * * ?'"]),
        ("0 9 * * MON 2030", ["'0 0 9 * * MON 2030'"]),
        ("cron(0 12 * * * *)", ["AWS", "needs a ?"]),
        ("0 0 9 1-7 * MON", ["Quartz", "Spring, write '0 0 9 ? * MON#1'", "Unix, write '0 9 1-7 * MON'"]),
        ("0 0 9 15-21 * 5", ["'0 0 9 ? * FRI#3'"]),
        ("30 0 9 13 * FRI", ["with a calendar", "two triggers"]),
        ("30 7 * * 1-5 backup", ["'backup'", "command", "'30 7 * * 1-5'"]),
        ("0 0 9 * * ? /usr/bin/backup", ["'/usr/bin/backup'", "'0 0 9 * * ?'"]),
        ("61 7 * * * /usr/bin/backup", ["minute field can't be '61'"]),
        ("0 1 * * * /bin/a\n0 2 * * * /bin/b", ["several schedules"]),
        ("0 1 * * * /bin/a @daily /bin/b", ["several schedules"]),
        ("30 7 * * 1-5 /bin/a # evening 0 19 * * * /bin/b", ["several schedules"]),
        ("# nightly 30 7 * * 1-5 /bin/a", ["lines of their own"]),
        ("0 1 * * * /bin/a\n0 2 L * ? /bin/b", ["several schedules"]),
        ("0 9 * * FRI #L", ["'#L'"]),
        ("0 9 * * FRI #3 /bin/a", ["'#3 /bin/a'"]),
        ("0 9 * * * CET", ["'CET' is a time zone. Give that by itself"]),
        ("#0 9 * * * /bin/a", ["comment"]),
        ("CRON_TZ=PST 0 9 * * *", ["America/Los_Angeles"]),
        ("0 9 * * * PST", ["time zone", "America/Los_Angeles"]),
        ("Daily", ["'@daily'"]),
        ("OnCalendar=Mon *-*-* 09:00:00", ["systemd"]),
        ("crontab(hour=7, minute=30)", ["Celery"]),
        ("FREQ=DAILY;BYHOUR=9", ["iCalendar"]),
        ('@Scheduled(cron = "0 0 9 ? * 1")', ["Spring"]),
    ],
)
def test_a_refusal_names_the_dialect_and_our_spelling(pasted, phrases):
    with pytest.raises(InvalidSchedule) as refusal:
        Cron(pasted)
    assert [phrase for phrase in phrases if phrase not in str(refusal.value)] == []
    assert refusal.value.field == "expression"
    assert "Every(" not in refusal.value.reason


@pytest.mark.parametrize(
    "weekday",
    ["MOM", "Mo-Fr", "Mo.", "weekdays", "MON to FRI", "FRI #3", "Mo|Mi", "$DAYS", "${days}", "<day>"],
)
def test_a_mistyped_weekday_is_not_dropped_as_a_command(weekday):
    with pytest.raises(InvalidSchedule):
        Cron(f"0 0 12 * * {weekday}")


@pytest.mark.parametrize("weekday", ["Mo-Fr", "mo-fr", "di,do", "FIR", "Mondayy", "weekdays", "Mo/Mi"])
def test_a_mistyped_weekday_is_not_dropped_with_the_command_after_it(weekday):
    with pytest.raises(InvalidSchedule, match="day-of-week"):
        Cron(f"0 15 10 * * {weekday} /usr/bin/x")


@pytest.mark.parametrize(
    ("typed", "quoted"),
    [
        ("0 0 9 ? * Mondayy", "'Mondayy'"),
        ("0 0 025 * * ?", "'025'"),
        ("0 0 9 * * 1L, 2", "'1L, 2'"),
        ("0 0 9 * * 1x", "'1x'"),
        ("every friday at 09", "'every friday at 09'"),
        ("CRON_TZ=Asia/Tokyo", "'CRON_TZ=Asia/Tokyo'"),
    ],
)
def test_a_refusal_quotes_what_was_typed(typed, quoted):
    with pytest.raises(InvalidSchedule) as refusal:
        Cron(typed)
    assert quoted in str(refusal.value)
    assert pickle.loads(pickle.dumps(refusal.value)).reason == refusal.value.reason


def test_a_named_zone_must_agree_with_tz_but_that_of_aws_gives_way():
    assert Cron("CRON_TZ=Asia/Tokyo 0 9 * * *", TOKYO) == Cron("0 9 * * *", TOKYO)
    assert Cron("cron(0 9 * * ? *)", BERLIN) == Cron("0 0 9 * * ?", BERLIN)
    with pytest.raises(InvalidSchedule, match=r"Asia/Tokyo.*Europe/Berlin"):
        Cron("CRON_TZ=Asia/Tokyo 0 9 * * *", BERLIN)
    with pytest.raises(InvalidSchedule, match="Make Asia/Tokyo the calendar's"):
        CalendarRules(exclude_cron="CRON_TZ=Asia/Tokyo * 9 * * *")
