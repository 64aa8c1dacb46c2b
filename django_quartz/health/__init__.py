"""The one account of what jobs, triggers, runs and nodes are doing, and why. The true reason comes first."""

from django_quartz.health.cluster import Cluster, Obstacle, Problem
from django_quartz.health.jobs import JobStatus, job_statuses, state_of_runs
from django_quartz.health.nodes import Threads
from django_quartz.health.prospects import Prospects
from django_quartz.health.state import State, joined, label, stamp
from django_quartz.health.triggers import TriggerStatus, in_firing_order, trigger_statuses

__all__ = [
    "Cluster",
    "JobStatus",
    "Obstacle",
    "Problem",
    "Prospects",
    "State",
    "Threads",
    "TriggerStatus",
    "in_firing_order",
    "job_statuses",
    "joined",
    "label",
    "stamp",
    "state_of_runs",
    "trigger_statuses",
]
