"""The reasons of a condition that is not True."""

STOPPED = "Stopped"
NO_REPLICAS = "NoReplicas"

# These two explain a Ready that is True: callers are held until a replica has started.
SLEEPING = "Sleeping"
WAKING = "Waking"

# On the way: waiting is enough.
PENDING = "Pending"
DOWNLOADING = "Downloading"
LOADING = "Loading"
ROLLING_OUT = "RollingOut"
WAITING_FOR_GATEWAY = "WaitingForGateway"
ANALYSING = "Analysing"
ON_THE_WAY = frozenset({PENDING, DOWNLOADING, LOADING, ROLLING_OUT, WAITING_FOR_GATEWAY, ANALYSING})

# What became of a canary. Only the first is also a condition's reason; all are reasons of Events.
ROLLED_BACK = "RolledBack"
PROMOTED = "Promoted"
CANARY_PASSED = "CanaryPassed"
CANARY_SKIPPED = "CanarySkipped"

# A replica's fault.
DOWNLOAD_FAILED = "DownloadFailed"
LOAD_FAILED = "ModelLoadFailed"
UNHEALTHY = "RuntimeUnhealthy"
IMAGE_PULL_FAILED = "ImagePullFailed"

# A cluster's own waits. A new node or a released volume often ends them, so they aren't failures.
UNSCHEDULABLE = "Unschedulable"
VOLUME_UNAVAILABLE = "VolumeUnavailable"
POD_REFUSED = "PodRefused"
STALLS = frozenset({UNSCHEDULABLE, VOLUME_UNAVAILABLE, POD_REFUSED})

# External routing: what others' controllers refuse, and a closed model that no AuthPolicy guards.
GATEWAYS_NOT_READY = "GatewaysNotReady"
ROUTES_NOT_READY = "HTTPRoutesNotReady"
POOL_NOT_READY = "InferencePoolNotReady"
UNGUARDED = "AuthPolicyNotReady"

NAME_CONFLICT = "NameConflict"
UPDATE_FAILED = "UpdateFailed"

# Waiting longer will not help. A missing dependency is not among these, since it may be applied next.
FAILURES = frozenset(
    {
        DOWNLOAD_FAILED,
        LOAD_FAILED,
        UNHEALTHY,
        IMAGE_PULL_FAILED,
        NAME_CONFLICT,
        UPDATE_FAILED,
        ROLLED_BACK,
        # Only one machine reports this. Its claims are settings, which are read once.
        "ClaimNotFound",
        "CombineBaseError",
        "InvalidGraph",
        "InvalidPredictorSpec",
        "InvalidRenderedConfig",
        "LeaderWorkerSetNotFound",
        "NoSupportingRuntime",
        "NotRunnable",
        "RuntimeDisabled",
        "RuntimeNotRecognized",
        "Unsupported",
    }
)


def gravity(reason: str) -> int:
    """Which of several causes to tell: a failure before a stall, and a stall before mere progress."""
    return 2 if reason in FAILURES else 1 if reason in STALLS else 0
