import pytest

RUN = "IMAGE:24.12-py3 tritonserver --model-repository=/m"


@pytest.mark.parametrize(
    "script",
    [
        f"docker run --rm -it --gpus=1 -p8000:8000 -v $PWD/models:/m {RUN}",
        f"sudo docker run -d --gpus '\"device=3\"' --net host \\\n  -v `pwd`/models:/m:ro \\\n  {RUN} > log 2>&1 &",
        f'HERE="$(cd "$(dirname "${{BASH_SOURCE[0]}}")/.." && pwd)"\npodman run --gpus 1 -v "$HERE/models":/m {RUN}',
        f"A=$PWD B=/m\ndocker container run --gpus device=0 -v $A/models:$B/. {RUN}",
        f"docker run $TTY --gpus 1 --mount type=bind,src=$(realpath ../models),dst=/m {RUN}",
        'TAG=${1:-24.12}\nI="IMAGE:${TAG}-py3"\n'
        'docker run --gpus ${N:-1} -v ./models:/m "$I" tritonserver --model-repository=/m',
        f'serve() {{ docker run --gpus "$1" -v "$PWD/$2:/m" {RUN}; }}\nserve 1 models',
        f'serve() {{ docker run --gpus 1 -v $PWD/models:/m {RUN}; }}\n"$@"',
        f"if ! command -v docker; then exit 1; fi\n[ -d x ] || exit 1\ndocker run --gpus 1 -v $PWD/models:/m {RUN}",
        "docker run --gpus 1 -e R=/m -v $PWD/models:/m --entrypoint bash "
        "IMAGE:24.12-py3 -c 'tritonserver --model-repository=$R'",
        f"N=1\nwhile getopts n: o; do case $o in n) N=$OPTARG;; esac; done\n"
        f"docker run --gpus $N -v $PWD/models:/m {RUN}",
    ],
)
def test_each_way_to_write_docker_run(script, servers):
    assert servers({"scripts/run.sh": script}) == ["24.12 | --model-repository=/m | 1 | models"]


def test_what_is_only_printed_or_is_a_tool_is_no_server(servers):
    script = f"# docker run {RUN}\necho docker run {RUN}\ncat <<END\ndocker run {RUN}\nEND\n"
    assert servers({"run.sh": script + "docker run IMAGE:24.12-py3 trtexec --onnx=m\n"}) == []


def test_a_sourced_file_and_a_built_image(checkout):
    files = {
        "versions.env": "TRITON=25.02\n",
        "build.sh": '. ./versions.env\ndocker build -t acme/serve --build-arg TAG="$TRITON" -f docker/Dockerfile .',
        "docker/Dockerfile": 'ARG TAG\nFROM IMAGE:$TAG-py3\nCOPY other /m\nCMD ["tritonserver", "--model-store=/m"]',
        "run.sh": "\ndocker run --gpus 2 acme/serve:latest",
    }
    (server,) = checkout(files)["servers"]
    assert (server["file"], server["triton_version"], server["gpus"]) == ("run.sh", "25.02", [2])
    assert (server["repositories"], server["sources"]["server_args"]["file"]) == (["other"], "docker/Dockerfile")


def test_each_arm_of_an_open_choice_is_a_server_and_arms_never_mix(servers):
    script = """
    case $STAGE in prod) TAG=24.10; R=models;; *) TAG=26.08; R=other;; esac
    docker run -v $PWD/$R:/m IMAGE:$TAG-py3 tritonserver --model-store=/m
    """
    assert servers({"run.sh": script}) == [
        "24.10 | --model-store=/m | ? | models",
        "26.08 | --model-store=/m | ? | other",
    ]


def test_options_are_also_tried_together(servers):
    script = """
    F=--model-store=models
    [ -n "$A" ] && F="$F --a=1"
    if [[ $B == 1 ]]; then F+=" --b=1"; fi
    CUDA_VISIBLE_DEVICES=0,1 tritonserver $F
    """
    assert "? | --model-store=models --a=1 --b=1 | 2 | models" in servers({"run.sh": script})


def test_a_script_that_is_run_by_hand_takes_the_waiting_container(servers):
    files = {
        "enter.sh": "docker run -it --gpus 2 -v $(pwd):/apps IMAGE:23.12-py3",
        "start.sh": "tritonserver --model-repository=/apps/other",
    }
    assert servers(files) == ["23.12 | --model-repository=/apps/other | 2 | other"]


def test_singularity(servers):
    script = "srun singularity exec --nv docker://IMAGE:24.02-py3 tritonserver --model-store=models"
    assert servers({"job.sbatch": script}) == ["24.02 | --model-store=models | ? | models"]


def test_a_makefile(checkout):
    makefile = "TAG ?= 25.04\nI := IMAGE:$(TAG)-py3 # ours\n\nserve: x\n\t@docker run --gpus 1 \\\n"
    makefile += "\t  -v $(CURDIR)/models:/m $(I) tritonserver --model-repository=/m\n"
    (server,) = checkout({"Makefile": makefile})["servers"]
    assert (server["line"], server["triton_version"], server["repositories"]) == (5, "25.04", ["models"])
    assert server["sources"]["triton_version"]["line"] == 1


@pytest.mark.parametrize(
    "script", ["f() { f; f; f; f; }; f", "A=xx\n" + "A=$A$A\n" * 60, "( " * 400 + "a" + " )" * 400]
)
def test_a_script_that_never_ends_or_grows_without_bound_stops_nothing(script, checkout):
    assert checkout({"run.sh": f"{script}\ntritonserver --model-store=models"})["exit"] == 0
