import pytest

from tests.readers.models.repos import LEAKY
from tests.support import cli

ONE = {"other/o/config.pbtxt": None}
DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: triton}
spec:
  template:
    spec:
      initContainers: [{name: fetch, image: "IMAGE:23.01-py3"}]
      containers:
        - name: triton
          image: IMAGE:24.12-py3
          args: [tritonserver, --model-store=s3://bucket/m]
          resources: {limits: {nvidia.com/gpu: "4"}}
"""
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: serve\nappVersion: 25.06-py3\n",
    "chart/values.yaml": """
        image: {repository: registry.test/nvidia/tritonserver, tag: ""}
        limiter: false
        extraArgs: [--log-verbose=1]
        resources: {limits: {nvidia.com/gpu: 1}}
        """,
    "chart/templates/_helpers.tpl": """
        {{/* The image. */}}
        {{- define "serve.image" -}}
        {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
        {{- end }}
        """,
    "chart/templates/deployment.yaml": """
        kind: Deployment
        metadata:
          labels:
            {{- include "library.labels" . | nindent 4 }}
        spec:
          template:
            spec:
              containers:
                - image: {{ include "serve.image" . | quote }}
                  args:
                    - tritonserver
                    {{- if .Values.limiter }}
                    - --rate-limit=execution_count
                    {{- else if eq (len .Values.extraArgs) 9 }}
                    - --never
                    {{- end }}
                    {{- range $index, $flag := .Values.extraArgs }}
                    - {{ $flag | quote }}
                    {{- end }}
                  {{- with .Values.resources }}
                  resources:
                    {{- toYaml . | nindent 12 }}
                  {{- end }}
        """,
}


def test_a_bucket_is_the_trees_repository_only_if_it_has_one(servers):
    assert servers({"k8s/triton.yaml": DEPLOYMENT} | ONE) == ["24.12 | --model-store=s3://bucket/m | 4 | models"]
    assert servers({}) == ["24.12 | --model-store=s3://bucket/m | 4 | "]


def test_variables_and_a_script_from_config_maps(servers):
    workload = """
    kind: StatefulSet
    spec:
      template:
        spec:
          volumes: [{name: bin, configMap: {name: settings}}]
          containers:
            - image: IMAGE:25.01-py3
              command: [bash, /bin/ours/start.sh]
              args: ["--rate-limit=$(MODE)"]
              envFrom: [{configMapRef: {name: settings}}]
              volumeMounts: [{name: bin, mountPath: /bin/ours}]
    """
    settings = "kind: ConfigMap\nmetadata: {name: settings}\ndata:\n  MODE: 'off'\n  start.sh: tritonserver \"$@\"\n"
    assert servers({"a.yaml": workload, "b.yaml": settings} | ONE) == ["25.01 | --rate-limit=off | ? | models"]


def test_an_image_of_ones_own_is_taken_for_the_only_dockerfile(servers):
    files = {
        "k8s/triton.yaml": DEPLOYMENT.replace("IMAGE:24.12-py3", "acme/serve:7").replace("s3://bucket", ""),
        "Dockerfile": "FROM IMAGE:25.09-py3\nCOPY other /m\nCMD tritonserver --model-store=/m --never",
    }
    assert servers(files) == ["25.09 | --model-store=/m | 4 | other"]


@pytest.mark.parametrize(
    "predictor", ["triton: {", "model: {modelFormat: {name: onnx}, runtime: kserve-tritonserver, "]
)
def test_kserve(predictor, servers):
    keys = "storageUri: 'gs://b', runtimeVersion: 24.05-py3, args: [--a=1], resources: {limits: {nvidia.com/gpu: 2}}"
    service = f"kind: InferenceService\nspec:\n  predictor:\n    {predictor}{keys}}}\n"
    assert servers({"isvc.yaml": service} | ONE) == ["24.05 | --model-store=gs://b --a=1 | 2 | models"]


def test_a_kserve_runtime_of_ones_own(servers):
    runtime = "kind: ServingRuntime\nmetadata: {name: ours}\nspec:\n  containers:\n"
    runtime += "    - {image: 'IMAGE:25.02-py3', args: [tritonserver, --model-store=/mnt/models]}\n"
    service = (
        "kind: InferenceService\nspec: {predictor: {model: {runtime: ours, storageUri: 'pvc://m', args: [--a=1]}}}\n"
    )
    assert servers({"r.yaml": runtime, "s.yaml": service} | ONE) == ["25.02 | --model-store=pvc://m --a=1 | ? | models"]


def test_kustomize_changes_the_image_and_the_flags(servers):
    overlay = """
    resources: [../base]
    images: [{name: registry.test/nvidia/tritonserver, newTag: 26.02-py3}]
    patches:
      - path: gpus.yaml
      - target: {kind: Deployment}
        patch: |-
          - {op: add, path: /spec/template/spec/containers/0/args/-, value: --a=1}
    """
    patch = "kind: Deployment\nmetadata: {name: triton}\nspec: {template: {spec: {containers: "
    patch += "[{name: triton, resources: {limits: {nvidia.com/gpu: 2}}}]}}}\n"
    files = {"base/kustomization.yaml": "resources: [t.yaml]", "base/t.yaml": DEPLOYMENT}
    files |= {"prod/kustomization.yaml": overlay, "prod/gpus.yaml": patch}
    assert servers(files | ONE) == ["26.02 | --model-store=s3://bucket/m --a=1 | 2 | models"]


def test_a_chart_is_rendered_with_each_values_file(servers, checkout):
    production = {"deploy/values-prod.yaml": "limiter: true\nimage:\n  tag: 24.10-py3\n"}
    assert servers(CHART | production | ONE) == [
        "25.06 | --log-verbose=1 | 1 | models",
        "24.10 | --rate-limit=execution_count --log-verbose=1 | 1 | models",
    ]
    assert [server["sources"]["triton_version"] for server in checkout(ONE)["servers"]] == [
        {"file": "chart/Chart.yaml", "line": 3},
        {"file": "deploy/values-prod.yaml", "line": 3},
    ]


@pytest.mark.parametrize(
    "values",
    [
        "image: {imageName: 'IMAGE:25.03-py3', numGpus: 2}\nserverArgs: [--a=1]",
        "triton:\n  image: {repository: nvidia/tritonserver, tag: 25.03-py3}\n  extraArgs: [--a=1]\n  gpus: 2",
        "triton:\n  image: IMAGE:25.03-py3\n  command: [sh, -c]\n  args: [tritonserver --a=1]\n"
        "  resources: {limits: {nvidia.com/gpu: 2}}",
        "image: {name: tritonserver, tag: 25.03-py3}\nserverArgs: {a: 1}\ngpu: 2",
        "kind: HelmRelease\nspec: {values: {image: 'IMAGE:25.03-py3', args: [--a=1], numGpus: 2}}",
    ],
)
@pytest.mark.parametrize("chart", [{}, {"Chart.yaml": "apiVersion: v2\nname: triton\n"}])
def test_values_whose_templates_are_not_here(values, chart, servers):
    assert servers({"values.yaml": values} | chart | ONE) == ["25.03 | --a=1 | 2 | models"]


def test_a_key_of_the_limiter_that_only_the_chart_can_read_is_an_unknown_flag(servers):
    values = {"values.yaml": "image: IMAGE:25.03-py3\nrateLimiter: {enabled: true}\n"}
    assert servers(values | ONE) == ["25.03 | ${flags} | ? | models"]


def test_what_helm_template_prints_is_read_from_standard_input(checkout):
    checkout({"models/m/config.pbtxt": LEAKY} | ONE)
    piped = DEPLOYMENT.replace("IMAGE:24.12", "nvidia/tritonserver:26.08")
    assert (cli("check", "models").exit_code, cli("check", "models", "-", stdin=piped).exit_code) == (1, 0)
    assert cli("check", "models", "-", stdin="").exit_code == 2
