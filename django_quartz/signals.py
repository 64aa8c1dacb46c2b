from django.dispatch import Signal

#: Sent with `execution` once an execution's final status is stored.
execution_finished = Signal()
