"""The rules over model repositories, as `stallproof explain` and the pages under docs/rules give them."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.findings import Level

RULE_ENTRIES = (
    Entry(
        id="consumer-drift",
        level=Level.ERROR,
        summary="Merges leak the consumer count, and usable instances decay",
        cause="Each payload lowers its queue's count of waiting instances, and nothing gives that back when an "
        "instance merges the payload into another. A default timeout, a timeout override, max_queue_size or "
        "priority_levels turns prefetching off, and the batcher then dispatches only while the count is above 0. "
        "It takes two or more instance threads, a batching delay, a max_batch_size above 1 and the rate limiter "
        "off, on release 23.08 or later.",
        symptom="After bursts of traffic, requests queue while instances are idle. Throughput falls towards that of "
        "one instance and stays there until the model is unloaded. Readiness still answers 200.",
        cure="Set max_queue_delay_microseconds to 0: caps, timeouts and priorities stay, and batches form only from "
        "requests that already wait. Or remove the settings that turn prefetching off, or run a server with the "
        "credit-merges patch.",
    ),
    Entry(
        id="limiter-deadlock",
        level=Level.ERROR,
        summary="Head-of-line blocking or a lost grant hangs requests",
        cause="The rate limiter keeps the waiting instances of all models in one heap. An attempt looks only at the "
        "top, and grants at most one. A callee can wait behind an instance that cannot run until the callee's own "
        "caller ends, or be left with no further attempt to grant it. The models in the way need not be related "
        "to the call.",
        symptom="A caller and its callee stop answering, and then other models do. Nothing runs, and readiness still "
        "answers 200.",
        cure="Give the resources totals at which no instance has to wait, turn the limiter off, or run a server with "
        "the greedy-allocation patch. A finding offers a change that passes the same analysis.",
    ),
    Entry(
        id="resource-deadlock",
        level=Level.ERROR,
        summary="Callers hold what their callees need; no allocator cures it",
        cause="An instance keeps its rate-limiter resources while it waits for a call. Callers can take so much of a "
        "resource that their callee never fits. By default a resource's total is the largest need of one instance, "
        "so a single request can be enough.",
        symptom="Requests to the caller never end, nor do those to any model that needs the same resource. Readiness "
        "still answers 200.",
        cure="Take the resource off the caller, or raise its total with --rate-limit-resource until the callee fits "
        "beside every caller. An ensemble in the caller's place holds nothing while its steps run.",
    ),
    Entry(
        id="call-cycle",
        level=Level.ERROR,
        summary="Models call each other in a ring until every instance waits",
        cause="A blocking call keeps its instance. Where calls lead back to the caller, enough requests at once leave "
        "every instance in the ring waiting for another. More instances only raise the number that it takes.",
        symptom="The models in the ring work under light load, and stop for good under a burst. Readiness still "
        "answers 200.",
        cure="Break the ring: send the inner call to a copy of the model that makes no call, or make it from a thread "
        "that outlives execute in a decoupled model. If the source shows a call that never happens, deny it in the "
        "settings file.",
    ),
    Entry(
        id="ensemble-queue-hang",
        level=Level.ERROR,
        summary="A full queue in a parallel step hangs the ensemble (before 26.02)",
        cause="An ensemble runs side by side the steps that do not wait for each other. Before release 26.02, if one "
        "is refused because its model's queue is at max_queue_size, the ensemble can lose count of its steps "
        "and never answer.",
        symptom="Under load some requests to the ensemble get neither a result nor an error.",
        cure="Upgrade to 26.02 or later, which keeps the cap. Or remove max_queue_size from the step's model and limit "
        "the load in front of the ensemble.",
    ),
    Entry(
        id="load-error",
        level=Level.ERROR,
        summary="Triton refuses the model",
        cause="The config is not protobuf text as Triton's C++ reader takes it, or its settings conflict with each "
        "other, with the models that an ensemble names, with the GPUs or with the server's flags. Missing weights "
        "and version folders are not reported.",
        symptom="The model is UNAVAILABLE, and by default the server exits at start-up.",
        cure="Change the line that the finding names. For a field of a newer Triton, pass that release as "
        "--triton-version.",
    ),
    Entry(
        id="missing-callee",
        level=Level.ERROR,
        summary="A Python model calls a model that its repository does not have",
        cause="The name in a pb_utils.InferenceRequest matches no folder of the repository. It is reported only where "
        "the checked path is the repository itself and the server has no other.",
        symptom="The caller loads and is ready, and each such call returns an error.",
        cure="Correct the name or add the model. If it comes from another repository, list every --model-repository "
        "in --server-args. If the call never happens, deny it in the settings file.",
    ),
    Entry(
        id="no-active-instance",
        level=Level.ERROR,
        summary="Every instance is passive",
        cause="A passive instance is loaded but never given a request, and the model has no other.",
        symptom="The model reports ready, and its first request crashes the server.",
        cure="Remove passive: true from one instance group, or add a group without it.",
    ),
    Entry(
        id="idle-instances",
        level=Level.WARNING,
        summary="One model's instances cannot all run at once, even with every other model idle",
        cause="Its instances together need more of a rate-limiter resource than there is. By default the total is the "
        "largest need of one instance, so instances that each need it run one at a time.",
        symptom="Raising count uses more memory and adds no throughput.",
        cure="Raise the total with --rate-limit-resource, which lets more run at once, or lower count. Once one "
        "resource is listed, every resource must be.",
    ),
    Entry(
        id="timeout-below-delay",
        level=Level.WARNING,
        summary="A lone request times out before its batch leaves",
        cause="The batcher holds a request for max_queue_delay_microseconds in the hope of a fuller batch, and the "
        "queue's timeout rejects it before that.",
        symptom="Requests fail with a timeout on an idle server, and succeed under load.",
        cure="Set the delay well below the timeout, which gives smaller batches in light traffic, or raise the "
        "timeout above the delay.",
    ),
    Entry(
        id="batch-never-fills",
        level=Level.WARNING,
        summary="The known callers can never have enough calls in flight to fill a batch",
        cause="The model waits 10 ms or more for a batch, and its callers send one request at a time from fewer "
        "instances than its smallest preferred batch size. Clients that use the model directly are not counted.",
        symptom="Every call waits out the whole delay, and batches stay small.",
        cure="Add a preferred_batch_size that the callers can reach, or set the delay to 0; batches are then no larger "
        "than they are now. Or give the callers more instances, or send their calls together with async_exec.",
    ),
    Entry(
        id="ineffective-setting",
        level=Level.WARNING,
        summary="A setting does nothing",
        cause="Triton accepts the setting and never acts on it: resources or a limiter priority with the limiter off, "
        "--rate-limit-resource without --rate-limit, a timeout override or DELAY with no default timeout, a batching "
        "delay with nothing to batch, priority settings without priority_levels, or a default queue policy that "
        "every level replaces.",
        symptom="The limit, timeout or priority that the config seems to promise is not applied.",
        cure="Add the setting that it depends on, or remove it. A finding names both, and says if turning the limiter "
        "on would bring a deadlock.",
    ),
    Entry(
        id="sequence-slot-held",
        level=Level.WARNING,
        summary="A long idle timeout lets abandoned sequences hold every slot",
        cause="A sequence keeps its slot until it ends or has been idle for max_sequence_idle_microseconds, and that "
        "is 10 minutes or more. A client that goes away sends no end.",
        symptom="New sequences wait for minutes while the model does no work.",
        cure="Lower the idle timeout to the longest pause that a live client makes. A client that pauses for longer "
        "loses its state.",
    ),
    Entry(
        id="shape-splits-batches",
        level=Level.NOTE,
        summary="A batched input has a variable size, so unlike requests never share a batch",
        cause="The dynamic batcher ends a batch at the first request whose shape differs, unless the input allows "
        "ragged batches.",
        symptom="Batches stay small under load.",
        cure="Pad requests to a few fixed sizes, or set allow_ragged_batch on the input. Either needs the model's "
        "support.",
    ),
    Entry(
        id="lost-wakeup",
        level=Level.NOTE,
        summary="With prefetching off, the batcher can sleep 500 ms beside an idle instance",
        cause="An instance that finishes wakes the batcher before it counts itself as idle. A batcher that looks in "
        "between finds no consumer and goes back to sleep. It takes a config that turns prefetching off, and is "
        "likely only on contended cores.",
        symptom="Now and then a request waits an extra 500 ms, most visibly at the end of a burst.",
        cure="Give the server cores of its own, which keeps every setting. Or remove the settings that turn "
        "prefetching off, or run a server with the wake-after-idle patch.",
    ),
)
