#: What `--without` takes, and the plugin in `site/sabotage.py` that takes each out.
SABOTAGE = {
    "fence": "NoFence",
    "overlap-guard": "NoOverlapGuard",
    "follow-up": "NoFollowUp",
    "slots": "NoSlots",
    "group-limit": "NoGroupLimit",
    "serial-guard": "NoSerialGuard",
}
