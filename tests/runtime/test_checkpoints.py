"""The cursor is always that of the last committed work, in the job's eyes and in the stored data."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from asgiref.sync import sync_to_async
from django.db import DatabaseError, connection, transaction
from django.test.utils import CaptureQueriesContext

from django_quartz.models import JobDetail
from django_quartz.runtime.checkpoint_writer import CheckpointWriter
from testproject.shop.models import Member
from tests.cluster.marks import needs_postgresql
from tests.runtime.anywhere import everywhere, with_real_commits


class Undo(Exception):
    pass


@pytest.fixture(params=["at once", "later"])
def run(run, place, request, monkeypatch):
    """On a node, a checkpoint reaches the job's data after its commit, or with the run's ending."""
    if place in ("test case", "manual"):
        monkeypatch.setattr(
            "django_quartz.runtime.run_data.CheckpointWriter",
            lambda firing, **_: CheckpointWriter(firing, publishes_in_transaction=request.param == "at once"),
        )
    elif request.param == "at once":
        pytest.skip("A node chooses for itself.")

    def run_with_cursor(function, **options):
        return run(function, data={"cursor": 0}, **options), JobDetail.objects.get(name="job").data

    return run_with_cursor


@everywhere
def test_a_checkpoint_that_is_repeated_after_a_rollback_is_stored(run):
    def twice(context):
        with suppress(Undo), transaction.atomic():
            context.checkpoint(cursor=1)
            raise Undo
        with transaction.atomic():
            context.checkpoint(cursor=1)

    assert run(twice, persist_data=False)[1] == {"cursor": 1}


@with_real_commits
@pytest.mark.parametrize("hook_raises", [False, True])
def test_commit_hooks_that_read_the_data_or_raise_rewind_nothing(run, hook_raises):
    def batches(context):
        def hook():
            seen.append(context.data["cursor"])
            context.progress(len(seen), message=str(seen))
            if hook_raises and len(seen) == 3:
                raise Undo

        seen = []
        for _ in range(3):
            with transaction.atomic():
                transaction.on_commit(hook)
                context.checkpoint(cursor=context.job_data["cursor"] + 1)

    execution, data = run(batches)
    assert (execution.progress["message"], data) == ("[1, 2, 3]", {"cursor": 3})
    assert execution.status == ("failed" if hook_raises else "succeeded")


@needs_postgresql
@with_real_commits
def test_a_commit_that_the_server_turns_into_a_rollback_is_one(run):
    def swallows_an_error(context):
        with transaction.atomic():
            context.checkpoint(cursor=1)
            with suppress(DatabaseError):
                connection.cursor().execute("SELECT 1 / 0")
            inside = context.job_data["cursor"]
        return inside, context.job_data["cursor"]

    execution, data = run(swallows_an_error)
    assert (execution.result, data) == ([1, 0], {"cursor": 0})


@everywhere
def test_a_coroutine_sees_a_rollback(run):
    async def batches(context):
        def batch(cursor):
            with suppress(Undo), transaction.atomic():
                context.checkpoint(cursor=cursor)
                if cursor == 2:
                    raise Undo

        seen = []
        for cursor in (1, 2):
            await sync_to_async(batch)(cursor)
            seen.append(context.job_data["cursor"])
        return seen

    execution, data = run(batches)
    assert (execution.result, data) == ([1, 1], {"cursor": 1})


@everywhere
def test_a_change_after_a_checkpoint_that_rolls_back_does_not_move_its_cursor(run):
    def goes_on(context):
        with transaction.atomic():
            context.checkpoint(cursor=1)
            context.job_data.update(cursor=2, note="kept")
            raise Undo

    assert run(goes_on)[1] == {"cursor": 0, "note": "kept"}


class Mix:
    """Random checkpoints, savepoints, rollbacks and hooks, beside a model of what stands."""

    def __init__(self, seed, context):
        self.chance, self.context = random.Random(seed), context
        self.data, self.work = {"cursor": 0}, 0
        self.mismatches = []

    def steps(self, depth=0):
        for _ in range(self.chance.randint(1, 4)):
            choices = [self.checkpoint, self.checkpoint, self.look, self.hook]
            self.chance.choice(choices + [lambda: self.block(depth + 1)] * (3 if depth < 3 else 0))()

    def checkpoint(self):
        values = {self.chance.choice(["cursor", "other"]): self.chance.randrange(3)}
        Member.objects.create(name=f"{id(self)}-{self.chance.random()}")
        self.context.checkpoint(**values)
        self.data, self.work = self.data | values, self.work + 1

    def look(self):
        if dict(self.context.job_data) != self.data:
            self.mismatches.append((dict(self.context.job_data), self.data))

    def hook(self):
        def fail():
            raise LookupError

        with suppress(LookupError):
            transaction.on_commit(self.chance.choice([self.look, self.checkpoint, fail]))

    def block(self, depth):
        before, fate = (self.data, self.work), self.chance.choice(["commit", "commit", "raise", "mark"])
        with suppress(Undo, LookupError), transaction.atomic():
            self.steps(depth)
            if fate != "commit":
                self.data, self.work = before
            if fate == "raise":
                raise Undo
            transaction.set_rollback(fate == "mark")


@everywhere
def test_any_mix_of_checkpoints_rollbacks_and_hooks_stores_what_committed(run, place):
    def mixed(context):
        mix = Mix(seed, context)
        mix.steps()
        return mix.mismatches, mix.data, mix.work

    for seed in range(10 if place == "process" else 40):
        Member.objects.all().delete()
        execution, data = run(mixed)
        assert execution.result == [[], data, Member.objects.count()], (seed, execution.error)


@everywhere
def test_a_list_that_is_passed_is_stored_as_it_was_at_the_checkpoint(run):
    def appends_first(context):
        done = []
        for item in (1, 2, 3):
            with transaction.atomic():
                done.append(item)
                if item == 3:
                    raise Undo
                context.checkpoint(done=done)

    assert run(appends_first)[1]["done"] == [1, 2]


@everywhere
def test_a_list_that_the_job_holds_is_rolled_back_in_place(run):
    def holds(context):
        context.checkpoint(state={"done": []})
        done = context.job_data["state"]["done"]
        for item in (1, 2, 3):
            with transaction.atomic():
                done.append(item)
                context.checkpoint()
                transaction.set_rollback(item == 2)

    assert run(holds)[1]["state"] == {"done": [1, 3]}


@with_real_commits
def test_threads_that_read_the_data_meanwhile_make_it_skip_nothing(run):
    def batches(context):
        def read():
            while not done.wait(0.001):
                dict(context.data)
            connection.close()

        done = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            readers = [pool.submit(read) for _ in range(3)]
            for step in range(75):
                with transaction.atomic():
                    item = context.job_data["cursor"] + 1
                    Member.objects.create(name=str(item))
                    context.checkpoint(cursor=item)
                    transaction.set_rollback(step % 3 == 0)
            done.set()
        return [reader.result() for reader in readers]

    execution, data = run(batches)
    assert (execution.status, data) == ("succeeded", {"cursor": 50}), execution.error
    assert sorted(map(int, Member.objects.values_list("name", flat=True))) == list(range(1, 51))


@with_real_commits
def test_only_the_keys_that_an_open_checkpoint_changed_cost_a_query(run):
    def reads(context):
        with transaction.atomic():
            context.checkpoint(other=1)
            with CaptureQueriesContext(connection) as queries:
                return context.data["cursor"], len(queries)

    assert run(reads)[0].result == [0, 0]
