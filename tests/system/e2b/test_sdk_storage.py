"""Template builds and volumes, through the Python SDK."""

import base64
import http.server
import json
import re

import e2b
import pytest
from e2b import Sandbox, Template, Volume

from tests.harness.registry import LOGIN, busybox_layer, image_archive


@pytest.mark.any_sdk
def test_a_build_from_a_private_image(registry, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("served")
    image = registry.push("small:1", image_archive([busybox_layer()], Env=["PATH=/bin"]))

    def describe():
        return (
            Template(file_context_path=tmp_path)
            .from_image(image, **LOGIN)
            .copy("site/*", "www/", mode=0o600)
            .set_envs({"PATH": "/extra:$PATH"})
            .copy("site", "/app/", user="user")
            .run_cmd("mkdir -p /home/user/by-root /usr/local/lib", user="root")
            .set_workdir("/work")
            .run_cmd("echo building; id -un >built-by")
        )

    log = []
    served = describe().set_start_cmd("httpd -f -p 8080 -h ~/www", e2b.wait_for_port(8080))
    info = Template.build(
        served, "site:v1", cpu_count=1, memory_mb=512, on_build_logs=lambda line: log.append(line.message)
    )
    assert "building" in log
    assert Template.exists("site") and not Template.exists("other")

    assert Template.assign_tags("site:v1", ["default", "old"]).build_id == info.build_id
    Template.remove_tags("site", "old")
    assert {each.tag for each in Template.get_tags("site")} == {"v1", "default"}
    sandbox = Sandbox.create("site")
    script = "wget -q -O - http://127.0.0.1:8080/; echo; cat built-by; echo $PATH; stat -c '%U %a' ~/www/index.html"
    assert sandbox.commands.run(script).stdout.splitlines() == ["served", "user", "/extra:/bin", "user 600"]
    sandbox.commands.run("touch /app/new ~/by-root/new /usr/local/lib/new /code/new")
    assert sandbox.kill() and Sandbox.create(f"{info.template_id}:v1").kill()

    log.clear()
    with pytest.raises(e2b.BuildException, match=r"failed to run command 'whoami'.*invalid username: 'root123'"):
        Template.build(
            describe().run_cmd("whoami", user="root123"),
            "broken",
            cpu_count=1,
            on_build_logs=lambda line: log.append(line.message),
        )
    assert log.count("CACHED") == 6
    assert not Template.exists("broken")


def test_amazons_keys_are_traded_for_a_login(registry):
    signatures = []

    class Ecr(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            signatures.append(self.headers["Authorization"])
            token = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
            body = json.dumps({"authorizationData": [{"authorizationToken": token}]}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    # Another architecture, so that the build ends as soon as it has the image.
    image = registry.push("arm:1", image_archive([busybox_layer()], architecture="arm64"))
    with registry.also_serving("api.ecr.test-1.amazonaws.com", Ecr), pytest.raises(e2b.BuildException, match="arm64"):
        Template.build(Template().from_aws_registry(image, "KEY", "secret", "test-1"), "from-ecr", cpu_count=1)
    (signature,) = signatures
    assert re.match(r"AWS4-HMAC-SHA256 Credential=KEY/\d+/test-1/ecr/aws4_request", signature)


@pytest.mark.any_sdk
def test_a_volume():
    volume = Volume.create("kept")
    assert [each.name for each in Volume.list()] == ["kept"]
    volume.make_dir("/a/b", force=True)
    volume.write_file("/a/b/file", "v1", mode=0o664)
    with pytest.raises(e2b.VolumeException, match="exists"):
        volume.write_file("/a/b/file", "v2")
    assert volume.update_metadata("/a/b/file", uid=1234).uid == 1234

    sandbox = Sandbox.create(volume_mounts={"/mnt/data": volume})
    assert sandbox.commands.run("cat /mnt/data/a/b/file | tee /mnt/data/a/copy").stdout == "v1"
    assert [each.name for each in volume.list("/a")] == ["b", "copy"]
    with pytest.raises(e2b.SandboxException, match="one sandbox at a time"):
        Sandbox.create(volume_mounts={"/mnt/data": "kept"})
    sandbox.kill()

    assert Volume.connect(volume.volume_id).read_file("/a/copy") == "v1"
    volume.remove("/a")
    assert not volume.exists("/a")
    assert Volume.destroy(volume.volume_id) and not Volume.destroy(volume.volume_id)
