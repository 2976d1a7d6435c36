import pytest

SERVICE = """
services:
  triton:
    image: IMAGE:24.10-py3
    volumes: [./models:/m:ro]
"""


@pytest.mark.parametrize(
    "command",
    [
        "command: tritonserver --model-repository=/m",
        'command: ["/opt/tritonserver/bin/tritonserver", "--model-repository=/m"]',
        'command: bash -c "pip install -r x.txt && exec tritonserver --model-repository=/m"',
        "command: >\n      tritonserver \\\n      --model-repository=/m",
        "entrypoint: [tritonserver]\n    command: [--model-repository=/m]",
        "entrypoint: [sh, -ec]\n    command:\n    - |\n     R=/m\n     tritonserver \\\n      --model-repository=$$R",
        "environment: [REPO=/m]\n    command: sh -c 'tritonserver --model-repository=$$REPO $$UNSET'",
        "command: tritonserver --model-repository=${REPO:-/m}",
        "command: mpirun -n 1 --allow-run-as-root tritonserver --model-repository=/m",
        "command: python3 scripts/launch_triton_server.py --world_size 1 --model_repo /m",
    ],
)
def test_each_way_to_write_the_command(command, servers):
    assert servers({"compose.yaml": f"{SERVICE}    {command}\n"}) == ["24.10 | --model-repository=/m | ? | models"]


@pytest.mark.parametrize(
    ("keys", "gpus"),
    [
        ("deploy: {resources: {reservations: {devices: [{count: 4, capabilities: [gpu]}]}}}", "4"),
        ("deploy: {resources: {reservations: {devices: [{count: all}]}}}", "?"),
        ("deploy: {resources: {reservations: {devices: [{device_ids: ['0', '3']}]}}}", "2"),
        ("gpus: [{driver: nvidia, count: 3}]", "3"),
        ("environment: {NVIDIA_VISIBLE_DEVICES: '0,1,2'}", "3"),
        ("environment: {NVIDIA_VISIBLE_DEVICES: all, CUDA_VISIBLE_DEVICES: 1}", "1"),
        ("environment: [CUDA_VISIBLE_DEVICES=]", "0"),
        ("environment: ['CUDA_VISIBLE_DEVICES=${WHICH}']", "?"),
        ("runtime: nvidia", "?"),
    ],
)
def test_gpus(keys, gpus, servers):
    file = f"{SERVICE}    command: tritonserver --model-store /m\n    {keys}\n"
    assert servers({"compose.yaml": file}) == [f"24.10 | --model-store /m | {gpus} | models"]


def test_env_anchors_and_long_volumes_with_the_line_of_each_value(checkout):
    compose = """
    x-common: &common
      image: IMAGE:${TAG:-23.12}-py3
    services:
      client: {image: "IMAGE:24.01-py3-sdk", command: perf_analyzer}
      triton:
        <<: *common
        volumes:
          - {type: bind, source: ../other, target: /srv/m}
        command: tritonserver --model-repository=/srv/m
        gpus: [{count: 2}]
    """
    (server,) = checkout({"deploy/compose.yaml": compose, "deploy/.env": '# x\nexport TAG="25.03"\n'})["servers"]
    assert (server["file"], server["line"], server["repositories"]) == ("deploy/compose.yaml", 5, ["other"])
    assert (server["triton_version"], server["gpus"]) == ("25.03", [2])
    assert server["sources"] == {
        "triton_version": {"file": "deploy/.env", "line": 2},
        "server_args": {"file": "deploy/compose.yaml", "line": 9},
        "gpus": {"file": "deploy/compose.yaml", "line": 10},
    }


def test_a_tag_that_nothing_gives_is_unknown_and_told(checkout):
    file = SERVICE.replace("24.10", "${TAG}") + "    command: tritonserver --model-repository=/m\n"
    (server,) = checkout({"compose.yaml": file})["servers"]
    assert (server["triton_version"], "${TAG}" in server["notes"][0]) == (None, True)


def test_extends_reads_paths_from_the_file_that_is_extended(servers):
    base = SERVICE.replace("./models", "../models") + "    command: tritonserver --model-repository=/m\n"
    compose = "services:\n  a:\n    extends: {file: common/base.yml, service: triton}\n    image: IMAGE:25.06-py3\n"
    assert servers({"common/base.yml": base, "compose.yaml": compose}) == ["25.06 | --model-repository=/m | ? | models"]


def test_an_override_replaces_the_main_file_and_another_file_adds_a_server(servers):
    main = SERVICE + "    command: tritonserver --model-repository=/m\n"
    newer = "services:\n  triton:\n    image: IMAGE:26.08-py3\n"
    assert [each[:5] for each in servers({"compose.yaml": main, "compose.prod.yaml": newer})] == ["26.08", "24.10"]
    assert [each[:5] for each in servers({"compose.prod.yaml": "", "compose.override.yaml": newer})] == ["26.08"]


def test_a_build_with_arguments_a_target_and_an_entrypoint_script(servers):
    files = {
        "compose.yaml": """
            services:
              triton:
                build: {context: ., dockerfile: docker/serve.Dockerfile, target: serve, args: [TAG=25.01]}
                env_file: triton.env
            """,
        "triton.env": "LIMIT=yes\n",
        "docker/serve.Dockerfile": """
            ARG TAG=23.12
            FROM IMAGE:${TAG}-py3 AS serve
            COPY other /repo
            COPY docker/start.sh /usr/local/bin/
            ENTRYPOINT ["start.sh"]
            CMD ["--log-verbose=1"]
            FROM serve AS debug
            CMD ["--never"]
            """,
        "docker/start.sh": """
            #!/bin/bash
            ARGS=(--model-repository=/repo)
            if [ "$LIMIT" = yes ]; then ARGS+=(--rate-limit=execution_count); fi
            [ -n "$DEBUG" ] && ARGS+=(--never)
            exec tritonserver "${ARGS[@]}" "$@"
            """,
    }
    assert servers(files) == [
        "25.01 | --model-repository=/repo --rate-limit=execution_count --log-verbose=1 | ? | other"
    ]


@pytest.mark.parametrize("text", ["services: [tritonserver", "services: {tritonserver: {extends: tritonserver}}"])
def test_a_launcher_that_cannot_be_read_is_told_and_stops_nothing(text, checkout):
    report = checkout({"compose.yaml": text})
    assert (report["exit"], "cannot be read" in report["servers"][0]["notes"][0]) == (0, True)


def test_a_secret_in_a_flag_is_not_shown(servers):
    command = "    command: tritonserver --model-repository=/m --cache-config=redis,password=${WORD}\n"
    assert "hunter2" not in servers({"compose.yaml": SERVICE + command, ".env": "WORD=hunter2"})[0]
