import pytest


@pytest.mark.parametrize(
    "lines",
    [
        'COPY models /m\nCMD ["tritonserver", "--model-repository=/m"]',
        "copy --chown=1:1 ./models/ /m/\ncmd tritonserver \\\n# why\n  --model-repository=/m",
        'ENV R=/m A="b c"\nADD ["models", "$R"]\nENTRYPOINT tritonserver --model-repository=$R',
        'ENV R /m\nWORKDIR $R\nCOPY models .\nCMD ["sh", "-c", "tritonserver --model-repository=${R}"]',
        'COPY models/m /m/m\nCMD ["--model-repository=/m"]\nENTRYPOINT ["tritonserver"]',
        "COPY models /m\nRUN python - <<'END'\nfrom os import path\nEND\nCMD tritonserver --model-repository=/m",
    ],
)
def test_each_way_to_write_it(lines, servers):
    found = servers({"docker/Dockerfile": f"FROM --platform=linux/amd64 IMAGE:24.08-py3\n{lines}\n"})
    assert found == ["24.08 | --model-repository=/m | ? | models"]


def test_the_last_stage_is_the_image_and_files_pass_through_earlier_ones(servers):
    dockerfile = """
    ARG BUILD=23.01
    ARG SERVE="25.05"
    FROM IMAGE:${BUILD}-py3 AS export
    WORKDIR /work
    COPY . .
    FROM IMAGE:$SERVE-py3
    COPY --from=export /work/other repo
    CMD ["tritonserver", "--model-repository=repo"]
    """
    assert servers({"Dockerfile": dockerfile}) == ["25.05 | --model-repository=repo | ? | other"]


def test_a_client_or_a_build_stage_is_no_server(servers):
    files = {
        "Dockerfile.client": "FROM IMAGE:24.08-py3-sdk\n",
        "Dockerfile": "FROM IMAGE:24.08-py3\nFROM python:3.12\n",
    }
    assert servers(files) == []


def test_an_image_with_no_command_still_gives_the_release(servers):
    assert servers({"Dockerfile": "FROM IMAGE:24.08-py3\n", "other/o/config.pbtxt": None}) == ["24.08 |  | ? | models"]
