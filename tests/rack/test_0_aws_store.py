"""The store as AWS has it, on a rack of one node. It runs first, so that it is gone before the rack of three starts."""

import errno
import hashlib
import json
import time
import uuid

import pytest

from tests.harness import dump, inside
from tests.harness.aws import REGION, Aws, Request, arn, s3_error
from tests.harness.client import ADMIN, refused
from tests.harness.rack import RACK, Rack, await_stored
from tests.harness.store import BUCKET
from tests.harness.wait import wait_for

MIB = 1 << 20
LARGE_FILE = f"{inside.POOL}/large"


@pytest.fixture(scope="module")
def small_rack(tmp_path_factory):
    with Rack(tmp_path_factory.mktemp("store"), count=1) as started:
        started.found()
        yield started


@pytest.fixture(scope="module")
def stand_in(small_rack, tmp_path_factory):
    with Aws(small_rack.nodes[0], tmp_path_factory.mktemp("aws"), small_rack.store) as started:
        yield started


@pytest.fixture
def aws(stand_in):
    stand_in.reset()
    return stand_in


@pytest.fixture(scope="module")
def large_file(stand_in):
    """The digest of a file of three parts."""
    script = f"head -c {33 * MIB + 1} /dev/urandom | tee {LARGE_FILE} | sha256sum"
    return inside.output(stand_in.node, script).split()[0]


def put(aws, key, path=LARGE_FILE, **settings):
    """Uploads a file as space-admin does a backup, but with only 128 MiB of address space."""
    command = f"ulimit -v {128 * 1024}; {aws.assignments} /usr/lib/space/space-store put {key} 3< <(cat) < {path}"
    settings = {"url": aws.s3_url, "region": REGION} | settings
    return aws.node.run(command, input=json.dumps(settings), check=False, timeout=500)


def digest(aws, key):
    return hashlib.sha256(aws.store.read(key)).hexdigest()


def parts_sent(aws):
    return [int(each.query["partNumber"]) for each in aws.s3_requests if "partNumber" in each.query]


def unfinished_uploads(aws):
    status, _, listing = aws.pass_on(Request("GET", f"/{BUCKET}?uploads=", {}, b""))
    assert status == 200
    return listing.count(b"<UploadId>")


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


def test_refusals_say_what_is_missing(small_rack, aws):
    node, url, token_file = aws.node, "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
    for variables, complaint in [
        ({url: "", token_file: ""}, f"no AWS identity: {url} and {token_file} are not set"),
        ({token_file: "/run/none"}, "/run/none: No such file"),
        ({token_file: "/etc/machine-id"}, "answered 400 Service account token is invalid"),
        ({url: aws.store.url}, "must be an https URL"),
        ({"AWS_REGION": "us-east-2"}, f"the bucket is in the region {REGION}, and not in us-east-2"),
    ]:
        with aws.overridden(**variables):
            assert complaint in node.refusal("rack", "store", aws.s3_url)

    aws.interfere = lambda _: (301, {"x-amz-bucket-region": REGION}, b"")
    assert "not that region's endpoint" in node.refusal("rack", "store", aws.s3_url)
    for login, field in [({"access_key": "a"}, "secret_key"), ({"session_token": "t"}, "access_key")]:
        refused(node.admin.request("PUT", f"{RACK}/store", {"url": aws.s3_url} | login), 422, field=field)
    assert small_rack.describe()["store"] is None


def test_large_file_goes_in_parts_with_a_login(aws, large_file):
    login = {"url": aws.store.url, "access_key": aws.store.access_key, "secret_key": aws.store.secret_key}
    assert put(aws, "direct", **login).returncode == 0
    assert digest(aws, "direct") == large_file


def test_upload_outlasts_its_keys_its_token_and_a_failed_part(aws, large_file):
    def interfere(request):
        if parts_sent(aws) == [1]:
            aws.expire_keys()
            aws.rotate_token()
        return s3_error(503, "SlowDown") if parts_sent(aws) == [1, 2, 3] else None

    aws.interfere = interfere
    assert put(aws, "renewed").stderr == ""
    assert (parts_sent(aws), aws.refusals, aws.grants) == ([1, 2, 3, 3], ["ExpiredToken"], 2)
    assert digest(aws, "renewed") == large_file


def test_keys_are_renewed_before_they_expire_and_used_while_the_agent_is_away(aws, large_file):
    def interfere(request):
        if request.method == "POST" and not is_completion(request):
            aws.lifetime = 3600
            aws.agent_is_down = True
            time.sleep(4.1)
        elif parts_sent(aws) == [1]:
            aws.agent_is_down = False
            time.sleep(2)

    aws.lifetime, aws.interfere = 8, interfere
    assert put(aws, "early").stderr == ""
    assert (aws.refusals, aws.grants) == ([], 2)


@pytest.mark.parametrize(
    ("strikes", "answer", "complaint"),
    [
        (is_completion, s3_error(200, "InternalError"), "with 200, and then failed with InternalError"),
        (lambda request: request.query.get("partNumber") == "2", s3_error(403, "AccessDenied"), "403 AccessDenied"),
    ],
    ids=["completion", "part"],
)
def test_failed_upload_is_aborted_and_leaves_the_old_object(aws, large_file, strikes, answer, complaint):
    aws.store.write("kept", b"old")
    aws.interfere = lambda request: answer if strikes(request) else None
    result = put(aws, "kept")
    assert result.returncode == 1 and complaint in result.stderr
    assert (aws.store.read("kept"), unfinished_uploads(aws)) == (b"old", 0)


@pytest.mark.parametrize(
    "answer", [s3_error(501, "NotImplemented"), (200, {}, b"<UploadId>a+b</UploadId>")], ids=["none", "plus"]
)
def test_store_without_usable_multipart_uploads_gets_one_put(aws, large_file, answer):
    aws.store.write("whole", b"old")
    aws.interfere = lambda request: answer if request.method == "POST" else None
    assert put(aws, "whole").stderr == ""
    assert (parts_sent(aws), digest(aws, "whole")) == ([], large_file)


@pytest.mark.slow
def test_file_too_large_for_one_put(aws):
    """The stand-in counts the parts and keeps none, to spare the disk."""
    size, sizes = 5 * 1024 * MIB + 1, []

    def interfere(request):
        if request.method == "PUT":
            sizes.append(len(request.body))
            return 200, {"ETag": f'"{len(sizes)}"'}, b""
        if is_completion(request):
            assert request.body.count(b"<Part>") == len(sizes)
            return 200, {}, b"  <CompleteMultipartUploadResult></CompleteMultipartUploadResult>"
        return 200, {}, b"<UploadId>a/b=</UploadId>"

    aws.interfere = interfere
    aws.node.run(f"truncate --size {size} {inside.POOL}/huge")
    assert put(aws, "huge", f"{inside.POOL}/huge").stderr == ""
    assert (sum(sizes), max(sizes), aws.s3_requests[-1].query) == (size, 16 * MIB, {"uploadId": "a/b="})


def test_session_token_is_used_and_sealed(small_rack, aws):
    node, keys = aws.node, aws.new_keys()
    command = "rack", "store", aws.s3_virtual_url, keys.access_key, "--region", REGION
    assert "403" in node.refusal(*command, input=keys.secret_key)
    node.ctl(*command, "--session-token", input=f"{keys.secret_key}\n{keys.token}\n")
    node.ctl("rack", "backups", "1d")
    node.ctl("rack", "backups", "now")
    assert aws.store.keys("backups") == {"backups/0.gpg"}

    # The worker asks whether the backup is still there.
    node.ctl("rack", "scrub")
    wait_for(lambda: ("HEAD", f"/{BUCKET}/backups/0.gpg") in [each[:2] for each in aws.s3_requests], "the scrub")
    assert aws.grants == 0

    shown = json.dumps([small_rack.describe(), node.admin.items(f"{ADMIN}/audit-log")])
    assert keys.token not in shown and "sealed_session_token" not in shown
    assert not dump.found_in(dump.take(node), {"token": keys.token})

    aws.expire_keys()
    assert "ExpiredToken" in node.refusal("rack", "backups", "now")


def test_rack_stores_and_backs_up_by_its_identity(small_rack, aws):
    node = aws.node
    for _ in range(2):
        node.ctl("rack", "store", aws.s3_url)
        store = small_rack.describe()["store"]
        assert (store["url"], store["region"], store.get("access_key")) == (aws.s3_url, REGION, None)

    # No keys outlast three requests, so every long transfer has to renew them.
    aws.interfere = lambda _: aws.expire_keys() if len(aws.s3_requests) % 3 == 0 else None
    ballast = "SELECT uuid_send(gen_random_uuid()) AS noise FROM generate_series(1, 900000)"
    inside.sql(node, f"CREATE TABLE ballast AS {ballast}")
    node.ctl("rack", "backups", "1d")
    node.ctl("rack", "backups", "now")
    assert len(aws.store.read(small_rack.describe()["backups"]["last_key"])) > 16 * MIB
    assert parts_sent(aws)[:2] == [1, 2]

    inside.sql(node, "DROP TABLE ballast; UPDATE rack SET backed_up_at = NULL")
    node.run("systemctl start space-backup")
    wait_for(lambda: small_rack.describe()["backups"]["last_at"], "the scheduled backup", interval=0.5)

    aws.interfere = lambda _: aws.expire_keys() if len(aws.s3_requests) % 16 == 0 else None
    sandbox = node.admin.create()
    sandbox.act("suspend")
    await_stored(sandbox)
    node.ctl("rack", "store", aws.s3_url)
    assert set(aws.refusals) == {"ExpiredToken"}


def test_download_outlasts_its_keys(small_rack, aws):
    """A rack of one has no move that would download, so this calls space-store as a worker does."""

    def call(socket, method, **parameters):
        command = f"varlinkctl --timeout=infinity call /run/space/{socket}.varlink io.space.{method}"
        return json.loads(inside.output(aws.node, command, input=json.dumps(parameters)) or "{}")

    (parcel,) = small_rack.rows(
        "SELECT * FROM parcels WHERE name LIKE 'snapshots/%' ORDER BY jsonb_array_length(parts) DESC LIMIT 1"
    )
    key = parcel["key"] or json.loads(
        call("egress", "Egress.OpenStore", owner=parcel["id"], sealed=parcel["sealed_key"])["text"]
    )
    copy = parcel | {"name": f"snapshots/{uuid.uuid4()}", "key": key}

    aws.interfere = lambda _: aws.expire_keys() if len(aws.s3_requests) == 1 else None
    call("store", "Store.Get", store={"url": aws.s3_url, "region": REGION}, parcel=copy)
    assert (aws.refusals, aws.grants) == (["ExpiredToken"], 2)
    script = "cd {}/{} && find . -type f -size -1000M | sort | xargs cksum"
    copied, original = (inside.output(aws.node, script.format(inside.POOL, each["name"])) for each in (copy, parcel))
    assert copied == original and "memory" in copied


def test_identity_without_listing_cannot_tell_that_an_object_is_missing(aws):
    """The worker goes by the errno."""
    aws.interfere = lambda request: (403, {}, b"") if request.method == "HEAD" else None
    parameters = json.dumps({"store": {"url": aws.s3_url, "region": REGION}, "key": "missing"})
    answer = aws.node.run(
        "varlinkctl call /run/space/store.varlink io.space.Store.Verify", input=parameters, check=False
    )
    failure = json.loads(answer.stdout)
    assert failure["errno"] == errno.EACCES and "s3:ListBucket" in failure["message"]


def test_secrets_are_fetched_in_a_rack_too(aws):
    node, name = aws.node, arn("key-AbC123")
    aws.secrets[name] = "the secret's value"
    node.ctl("org", "secret-arns", "default", name)
    assert json.loads(node.ctl("secret", "create", "fetched", "--arn", name, "--json"))["has_secret"]
