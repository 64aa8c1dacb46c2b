from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from django_quartz import job
from tests.examples import blocks, file_of
from tests.support import make_job


@job
async def fetches():
    with trace.get_tracer("shop").start_as_current_span("fetch"):
        pass
    raise ValueError


def test_the_recipe_gives_a_run_a_span_around_those_of_its_job(scheduler, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # Setting it would be for good.
    [recipe] = (
        each for each in blocks("docs/integrations.md", "python") if file_of(each) == "shop/tracing.py"
    )
    exec(recipe, names := {"__name__": "shop.tracing"})
    scheduler.add_listener(names["Traced"]())

    make_job(fetches).run_now()
    [run] = scheduler.run_due()
    inner, outer = exporter.get_finished_spans()
    assert (outer.name, outer.attributes["quartz.run"]) == ("DEFAULT.job", run.pk)
    assert (outer.status.status_code, run.status) == (trace.StatusCode.ERROR, "failed")
    assert inner.parent.span_id == outer.context.span_id
