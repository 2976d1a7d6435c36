import pytest

from stallproof.spec.spelling import surely_meant

NAMES = ["decoder", "tokenizer", "yolov8n", "detector_a", "max_batch_size", "ranker", "banker", "llama-3.1", "dims"]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *(
            (slip, "tokenizer")
            for slip in ("tokeniser", "tokenzer", "tokenizzer", "toeknizer", "Tokenizer", "okenizer")
        ),
        *((slip, "max_batch_size") for slip in ("max_batchsize", "max-batch-size", "maxBatchSize", "max_bacth_size")),
        ("dim", "dims"),
        *((other, None) for other in ("encoder", "yolov8s", "yolov8", "yolov5n", "detector_b", "llama-31", "", "_")),
        ("min_batch_size", None),
        ("tanker", None),
    ],
)
def test_only_a_slip_is_corrected(word, meant):
    assert surely_meant(word, NAMES) == meant
