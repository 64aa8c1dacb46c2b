from django.dispatch import Signal

#: Sent with `execution` once an execution's final status is stored.
execution_finished = Signal()
#: Sent with `alert` when one opens, and again when it resolves.
alert_changed = Signal()
