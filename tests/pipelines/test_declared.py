from django_quartz import After, job
from django_quartz.conf import load_config
from django_quartz.declared.collect import collect
from django_quartz.declared.sync import sync
from django_quartz.models import JobDetail, Trigger
from tests.pipelines.steps import story
from tests.support import declarations


def entries(**followed):
    """Each job follows the one that it is given, or with None nothing."""
    return {
        name: {"target": "tests.support.nothing", "group": "etl", "when": key and After(f"etl.{key}")}
        for name, key in followed.items()
    }


def deploy(settings, **followed):
    return [str(change) for change in sync(declarations(settings, **entries(**followed)))]


def run_from(scheduler, name):
    JobDetail.objects.get(name=name).run_now()
    return story(scheduler.run_due())


def test_a_long_chain_may_be_declared_in_any_order(scheduler, settings):
    chain = {**dict(zip("abcdefg", "bcdefgh", strict=True)), "h": None}
    assert len(deploy(settings, **chain)) == 8
    assert deploy(settings, **chain) == []
    assert run_from(scheduler, "h") == "h g f e d c b a"


def test_one_deploy_may_turn_a_chain_round_and_add_to_it(scheduler, settings):
    deploy(settings, a=None, b="a", c="b")
    changes = deploy(settings, a="b", b="c", c="new", new=None)
    assert not [change for change in changes if change.startswith("skip")]
    assert run_from(scheduler, "new") == "new c b a"


def test_a_retired_job_follows_nothing_until_it_is_back(scheduler, settings):
    deploy(settings, a=None, b="a")
    deploy(settings, a=None)
    assert (Trigger.objects.get(job__name="b").state, run_from(scheduler, "a")) == ("paused", "a")
    deploy(settings, a=None, b="a")
    assert run_from(scheduler, "a") == "a b"


def test_a_cycle_fails_the_checks_and_is_named(settings):
    settings.QUARTZ = {"JOBS": entries(a="b", b="a")}
    (error,) = collect(load_config()).errors
    assert "etl.a → etl.b → etl.a" in error


def test_an_unknown_key_is_named_and_its_job_isnt_stored(db, settings):
    changes = deploy(settings, extract=None, load="extrakt")
    assert changes[-1].startswith("skip job etl.load: ")
    assert changes[-1].endswith("There is no job etl.extrakt to follow. Did you mean 'etl.extract'?")
    assert [row.name for row in JobDetail.objects.all()] == ["extract"]
    (warning,) = collect(load_config()).warnings
    assert "follows 'etl.extrakt', which isn't declared" in warning


def test_a_job_is_followed_by_a_former_name(scheduler, settings):
    deploy(settings, old=None, b="old")

    @job(group="etl", when=[], aliases=["old"])
    def extract():
        pass

    settings.QUARTZ = {"JOBS": entries(b="old", c="old")}
    declared = collect(load_config())
    assert declared.warnings == []
    sync({"jobs": [each for each in declared.jobs if each["group"] == "etl"]})

    JobDetail.objects.get(name__endswith="extract").run_now()
    first, *followers = scheduler.run_due()
    assert story(followers) == "b c"
    assert [run.upstream for run in followers] == [{"etl.old": first.pk}] * 2
