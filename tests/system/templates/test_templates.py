"""Templates from images, Dockerfiles and recipes."""

import base64

import pytest

from tests.harness import builds, inside
from tests.harness.client import ADMIN, refused, unique
from tests.harness.egress import CLOSED
from tests.harness.registry import LOGIN, busybox_layer, image_archive, tar_of
from tests.harness.workspace import Files

SECRET = "a secret of the build"
FROM_SEED = {"from_template": {"base": "seed"}}

DOCKERFILE = """\
ARG IMAGE=missing
FROM ${IMAGE} AS compiler
USER root
RUN --mount=type=secret,id=token mkdir /out && echo "made with $GREETING" >/out/product && wc -c </run/secrets/token

FROM compiler
ARG FLAVOUR=plain
ENV MODE="very $FLAVOUR" \\
    PATH=/app/bin:$PATH
WORKDIR /app
COPY --chown=app:app --chmod=640 requirements.txt ./
RUN <<END
echo "installing for $FLAVOUR"
cat /proc/sys/kernel/random/uuid >installed
END
COPY --from=compiler /out/* /app/lib/
COPY --chown=app:app site /app/site/
USER app
HEALTHCHECK CMD wget -q -O /dev/null http://127.0.0.1:8080/
CMD ["sh", "-c", "echo $$ >/tmp/server; exec httpd -f -p 8080 -h /app/site"]
"""


@pytest.fixture(scope="module")
def image(registry):
    """The second layer deletes a file of the first."""
    layers = [busybox_layer(), tar_of({"srv": None, "srv/old": b"", "srv/kept": b"kept"}), tar_of({"srv/.wh.old": b""})]
    config = {"Env": ["PATH=/opt/bin:/bin", "GREETING=good day"], "User": "app", "WorkingDir": "/srv"}
    return registry.push("small:1", image_archive(layers, **config))


def build_site(tenant, image, page, **body):
    context = tar_of({"requirements.txt": b"nothing", "site": None, "site/index.html": page}, "w:gz")
    arguments = {"IMAGE": image, "FLAVOUR": "spicy"}
    body |= {"dockerfile": DOCKERFILE, "context_sha256": builds.upload(tenant, context), "build_args": arguments}
    body["build_secrets"] = {"token": SECRET}
    return builds.start(tenant, "site", login=LOGIN, **body).succeeded()


@pytest.fixture(scope="module")
def site(tenant, image):
    return build_site(tenant, image, b"first", publish_tags=["latest", "v1"])


def stored(node):
    return inside.output(node, f"cd {inside.POOL} && ls -d snapshots/* blobs/* machines/* 2>/dev/null || true").split()


def test_a_dockerfile_on_an_image_without_bash_or_python(tenant, site):
    sandbox = tenant.create(template="site")
    assert any(line.endswith(" installing for spicy") for line in site.log)
    assert any(line.endswith(f" {len(SECRET)}") for line in site.log)
    assert sandbox.get()["template_digest"] == site.result["content_hash"]
    assert sandbox.sh("id -un; pwd; echo $MODE, $GREETING, $PATH, ${FLAVOUR:-no argument}").splitlines() == [
        "app",
        "/app",
        "very spicy, good day, /app/bin:/opt/bin:/bin, no argument",
    ]
    assert sandbox.sh(["/bin/bash", "-l", "-c", "echo $PATH"]) == "/app/bin:/opt/bin:/bin"
    assert sandbox.sh("ls /srv; cat lib/product; stat -c '%U %a' requirements.txt site lib").splitlines() == [
        "kept",
        "made with good day",
        "app 640",
        "app 755",
        "root 755",
    ]
    assert (
        sandbox.sh("ls -A / | xargs; command -v bash python3 || true")
        == "app bin dev etc home lib out proc root run srv sys tmp usr"
    )


def test_an_image_knows_its_own_name_and_loads_drivers_without_a_modprobe(tenant, site):
    parent = tenant.create(template="site")
    parent.sh("true")
    (child,) = parent.fork()
    for sandbox in (parent, child):
        assert sandbox.sh("hostname -i; cat /etc/hostname").split() == ["127.0.1.1", f"sbx-{sandbox.uuid}"]
    assert child.sh("true <>/dev/net/tun && grep -o ^tun /proc/modules") == "tun"
    assert child.sh("env -i /bin/sh -lc 'echo $MODE, $PATH'") == "very spicy, /app/bin:/opt/bin:/bin"


def test_the_start_command_is_in_the_snapshot_and_runs_again_at_a_boot(tenant, site):
    def started(sandbox):
        assert sandbox.sh("wget -q -O - http://127.0.0.1:8080/") == "first"
        return sandbox.sh("cat /proc/sys/kernel/random/boot_id; stat -c %y /tmp/server | cut -c1-19").splitlines()[1]

    one, other = tenant.create(template="site:v1"), tenant.create(template="site:v1")
    assert started(one) == started(other)
    assert one.processes() == []
    other.act("stop")
    other.act("start")
    assert started(other) > started(one)
    larger = tenant.create(template="site:v1", resources={"memory_mib": 640})
    assert started(larger) > started(one)


def test_steps_are_cached_by_the_files_that_they_take_and_tags_move(node, tenant, image, site):
    installed = tenant.create(template="site:v1").sh("cat installed")
    second = build_site(tenant, image, b"second", publish_tags=["v2"])
    assert sorted(step.split()[0] for step in second.cached_steps) == ["COPY", "COPY", "RUN", "RUN", "WORKDIR"]
    assert tenant.create(template="site:v2").sh("cat installed site/index.html") == f"{installed}\nsecond"

    tagged = tenant.call("PUT", f"/v1/template-releases/{second.result['job_id']}/tag", {"tag": "stable"})
    assert sorted(tagged["tags"]) == ["stable", "v2"]
    variants = {each["reference"]: each["content_hash"] for each in tenant.get("/v1/templates/site")["variants"]}
    assert variants["site:stable"] == second.result["content_hash"] != variants["site:latest"]
    by_digest = tenant.create(template=f"site@{second.result['content_hash'][:19]}")
    assert by_digest.sh("cat site/index.html") == "second"
    assert LOGIN["password"] not in inside.sql(node, "SELECT builds::text FROM builds")
    assert (
        inside.sql(
            node,
            "SELECT count(DISTINCT manifest) FROM build_cache WHERE manifest ? 'is_engine' AND build_id IN "
            f"('{site.result['job_id']}', '{second.result['job_id']}')",
        )
        == "1"
    )


def test_another_organization_has_neither_the_template_nor_the_cache(api, image, site):
    refused(api.try_create(template="site"), 404)
    refused(api.request("GET", site.path), 404)
    refused(api.request("DELETE", "/v1/templates/site"), 404)
    denied = builds.start(api, "site", recipe={"origin": {"from_image": {"image": image}}}).failed()
    assert denied.result["failed_step"] == "base"
    assert "authentication required" in denied.result["error"]


def test_an_image_in_zstd_that_is_named_by_tag_and_digest(api, registry, tmp_path):
    options = ["--format=oci", "--dest-compress-format=zstd", f"--digestfile={tmp_path}/digest"]
    registry.push("pinned:1", image_archive([tar_of({"which": b"pinned"})]), *options)
    image = registry.push("pinned:1", image_archive([tar_of({"which": b"later"})]))
    sandbox = api.create(template=None, image=f"{image}@{(tmp_path / 'digest').read_text()}", image_login=LOGIN)
    assert Files(sandbox).download("/which") == b"pinned"


def test_an_uploaded_archive_touches_nothing_outside_its_guest(node, api):
    hostile = tar_of(
        {"up": "../../../../../../..", "up/escaped": b"x", "../../climbed": b"x", "etc/hosts": "/proc/1/environ"}
    )
    archive = builds.upload(api, image_archive([busybox_layer(), hostile]))
    builds.start(api, "loaded", recipe={"origin": {"type": "from_archive", "blob_sha256": archive}}).succeeded()
    assert (
        api.create(template="loaded").sh("id -un; id -u user; head -n1 /etc/hosts") == "root\n1001\n127.0.0.1 localhost"
    )
    assert inside.output(node, f"find / {inside.POOL} -xdev -name escaped -o -name climbed") == ""


@pytest.mark.vm
def test_a_shared_recipe_with_defaults_outlives_its_deletion_in_its_sandboxes(node, admin, api):
    name = unique("shared")
    steps = [
        {"copy": {"dest": "/etc/motto", "inline_bytes_base64": base64.b64encode(b"inline").decode()}},
        {"type": "copy", "dest": "/opt/data/blob", "blob_sha256": builds.upload(admin, b" uploaded")},
        {"env": {"vars": {"PRICE": "5$ $unset"}}},
        {"run": {"command": "id -un >/opt/builder; sleep 999 &"}, "display_name": "Who am I", "env_refs": []},
        {"set_runtime": {"schema_version": 1, "apps": [
            {"name": "weak", "command": "exit 3", "startup_policy": "best-effort"},
            {"command": "exec sleep 777", "user": "root", "readiness": {"type": "exec", "command": "pgrep sleep"}},
        ]}},
    ]  # fmt: skip
    admin.call("POST", f"{ADMIN}/templates", {"name": name, "network_policy": CLOSED}, status=201)
    refused(admin.request("POST", f"{ADMIN}/templates", {"name": name}), 409)
    built = builds.start(admin, name, ADMIN, recipe={"origin": FROM_SEED, "steps": steps}).succeeded()
    assert "[4/4] Who am I" in built.log

    sandbox = api.create(template=name)
    assert api.get(f"{sandbox.path}/network-policy")["egress"]["default_action"] == "deny"
    refused(api.request("DELETE", f"{ADMIN}/templates/{name}"), 403)
    refused(api.request("DELETE", f"/v1/templates/{name}"), 404)
    admin.call("DELETE", f"{ADMIN}/templates/{name}")
    refused(api.try_create(template=name), 404)

    sandbox.act("suspend")
    sandbox.act("wake")
    assert sandbox.sh(
        "cat /etc/motto /opt/data/blob /opt/builder; echo $PRICE; pgrep -a sleep | cut -d' ' -f2-"
    ).splitlines() == [
        "inline uploadedroot",
        "5$ $unset",
        "sleep 777",
    ]


def test_a_failed_build_says_why_and_leaves_nothing(node, api):
    before = set(stored(node))
    context = builds.upload(api, tar_of({"file": b"text"}))
    dockerfile = "FROM template://seed\n\nCOPY file /file\nRUN echo no such luck >&2; exit 7\nRUN true"
    body = {"dockerfile": dockerfile, "context_sha256": context, "build_secrets": {"token": SECRET}}
    build = builds.start(api, "broken", **body)
    stored_recipes = inside.sql(node, "SELECT recipe FROM builds")
    assert "no such luck" in stored_recipes and SECRET not in stored_recipes
    build.failed()
    assert build.result["failed_step"] == "3"
    assert build.result["error"].startswith("line 4 of the Dockerfile: [3/4] RUN echo")
    assert build.result["error"].endswith("exit code: 7: no such luck")
    refused(api.try_create(template="broken"), 404)
    assert api.sandbox_ids() == []
    api.wait_for(lambda: set(stored(node)) - before, "the pool to be as it was", until=lambda new: not new)


def test_a_build_survives_its_builder_and_ends_when_it_is_deleted(node, api):
    before = set(stored(node))
    build = builds.start(api, "slow", recipe=builds.recipe("seed", "echo waiting; sleep 9999"))

    def messages():
        return [line["message"] for line in api.items(f"{build.path}/log", limit=3)]

    api.wait_for(messages, "the step", until=lambda log: "waiting" in log)
    node.run("systemctl kill --signal=KILL space-builder")
    assert "CACHED" in api.wait_for(messages, "the step again", until=lambda log: log.count("waiting") == 2)
    api.call("DELETE", build.path)
    api.wait_for(lambda: set(stored(node)) - before, "the pool to be as it was", until=lambda new: not new)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"recipe": {"origin": FROM_SEED}, "target": "last"}, 400, "for a Dockerfile"),
        ({"dockerfile": "FROM x", "publish_tags": ["-bad"]}, 400, "no tag"),
    ],
)
def test_a_bad_request_makes_no_template(api, body, status, words):
    assert words in refused(api.request("POST", "/v1/templates/bad/builds", body), status)["message"]
    refused(api.request("GET", "/v1/templates/bad"), 404)


def test_a_build_is_found_under_its_templates_id_too(api):
    template = api.call("POST", "/v3/templates", {"name": "by-id"}, status=202)["templateID"]
    build = builds.start(api, template, dockerfile="FROM template://missing").failed()
    assert api.get(build.path)["template_name"] == "by-id"
    refused(api.request("GET", build.path.replace(template, "another")), 404)
    api.call("DELETE", build.path)


def test_the_stock_names_are_reserved(api):
    assert "reserved" in refused(api.request("POST", "/v1/templates", {"name": "seed"}), 400)["message"]
