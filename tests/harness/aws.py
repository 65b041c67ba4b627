"""Stand-ins for AWS on a container node's loopback: the Pod Identity agent, Secrets Manager, and a front for S3."""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import json
import re
import secrets
import socketserver
import ssl
import threading
import time
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

from tests.harness import inside
from tests.harness.internet import entered, issue
from tests.harness.store import BUCKET

REGION, ACCOUNT = "eu-west-1", "123456789012"
FILES = "/run/secrets/stand-in"
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)")


def arn(name, region=REGION):
    return f"arn:aws:secretsmanager:{region}:{ACCOUNT}:secret:{name}"


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str


def signature(request, signed, scope, secret_key):
    """SigV4, apart from libcurl's. SeaweedFS checks this one in turn, on each request that the front passes on."""
    query = "&".join(f"{quote(name, '')}={quote(value, '')}" for name, value in sorted(request.query.items()))
    headers = "".join(f"{name}:{request.headers[name].strip()}\n" for name in signed)
    parts = [request.method, urlsplit(request.target).path, query, headers, ";".join(signed)]
    canonical = "\n".join([*parts, hashlib.sha256(request.body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]

    key = f"AWS4{secret_key}".encode()
    for step in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, more, content = self.server.answer(Request(self.command, self.path, headers, body))
        self.send_response(status)
        for name, value in (more | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


def s3_error(status, code, more=""):
    return status, {}, f"<Error><Code>{code}</Code>{more}</Error>".encode()


def json_error(status, kind):
    message = f"User: arn:aws:sts::{ACCOUNT}:assumed-role/the-nodes-role"
    return status, {}, json.dumps({"__type": kind, "Message": message}).encode()


class Aws:
    """As a context manager it gives the node an identity. With a store, `s3_url` is that store's bucket."""

    def __init__(self, node, directory, store=None):
        self.node, self.store = node, store
        self.ca, _ = issue(directory, "aws-ca")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(*issue(directory, "aws", names=["localhost", f"{BUCKET}.s3.localhost"], ca="aws-ca"))
        self._keys, self._ends = {}, {}
        self.secrets = {}  # By ARN: a value, or an answer.
        self.reset()

    def reset(self):
        self.lifetime = 3600  # Of new keys, in seconds.
        self.agent_is_down = False
        self.interfere = lambda request: None  # It may give an answer in place of the store's.
        self.grants, self.refusals, self.s3_requests, self.fetched = 0, [], [], []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            agent = self._serve(stack, self._answer_as_agent)
            manager = self._serve(stack, self._answer_as_secrets_manager, self._tls)
            front = self._serve(stack, self._answer_as_s3, self._tls)
            self.s3_url, self.s3_virtual_url = (
                f"https://localhost:{front}/{BUCKET}",
                f"https://{BUCKET}.s3.localhost:{front}",
            )
            self.environment = {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://127.0.0.1:{agent}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": f"/var{FILES}/token",
                "AWS_ENDPOINT_URL_SECRETS_MANAGER": f"https://localhost:{manager}",
                "AWS_REGION": REGION,
                "AWS_CA_BUNDLE": f"{FILES}/ca.crt",
            }
            self.node.run(f"umask 022; mkdir -p {FILES}; cat > {FILES}/ca.crt", input=self.ca.read_text())
            self._token = None
            self.rotate_token()
            self.node.run(f"systemctl set-environment {self.assignments}")
            stack.callback(self.node.run, f"systemctl unset-environment {' '.join(self.environment)}; rm -r {FILES}")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def assignments(self):
        return " ".join(f"{name}={value}" for name, value in self.environment.items())

    @contextlib.contextmanager
    def overridden(self, **variables):
        """Sets variables as an appliance's operator does."""
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        self.node.run(f"cat >> {inside.SETTINGS}", input=lines)
        try:
            yield
        finally:
            self.node.run(f"sed -i /^AWS_/d {inside.SETTINGS}")

    def rotate_token(self):
        """The old token stops working when the file has the new one."""
        new = secrets.token_urlsafe(900)
        self._tokens = {self._token, new}
        self.node.run(f"umask 022; cat > {FILES}/new && mv {FILES}/new {FILES}/token", input=new)
        self._token, self._tokens = new, {new}

    def new_keys(self):
        keys = Keys(f"ASIA{secrets.token_hex(8).upper()}", secrets.token_urlsafe(30), f"{secrets.token_hex(600)}+/=")
        self._keys[keys.access_key], self._ends[keys.access_key] = keys, time.time() + self.lifetime
        return keys

    def expire_keys(self):
        self._ends = dict.fromkeys(self._ends, 0)

    def _serve(self, stack, answer, tls=None):
        with entered(self.node.root.parent / "ns/net"):
            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.daemon_threads = answer, True
        # Clients reset their connections when they end.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        stack.callback(server.shutdown)
        return server.server_address[1]

    def _answer_as_agent(self, request):
        if self.agent_is_down:
            return 503, {}, b"down"
        if request.target != "/v1/credentials" or request.headers.get("authorization") not in self._tokens:
            return 400, {}, b"Service account token is invalid"

        keys = self.new_keys()
        self.grants += 1
        end = datetime.fromtimestamp(self._ends[keys.access_key], UTC).isoformat().replace("+00:00", "Z")
        grant = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "Token": keys.token}
        return 200, {}, json.dumps(grant | {"AccountId": ACCOUNT, "Expiration": end}).encode()

    def _judge(self, request, service, region):
        """What is wrong with the request's signature, as S3 would call it, or None."""
        access_key, scope, signed, given = AUTHORIZATION.fullmatch(request.headers["authorization"]).groups()
        keys, signed = self._keys.get(access_key), signed.split(";")
        must_be_signed = {"host", *(name for name in request.headers if name.startswith("x-amz-"))}
        if not keys or request.headers.get("x-amz-security-token") != keys.token:
            flaw = "InvalidAccessKeyId"
        elif scope != f"{request.headers['x-amz-date'][:8]}/{region}/{service}/aws4_request":
            flaw = "AuthorizationHeaderMalformed"
        elif must_be_signed - set(signed) or given != signature(request, signed, scope, keys.secret_key):
            flaw = "SignatureDoesNotMatch"
        elif time.time() >= self._ends[access_key]:
            flaw = "ExpiredToken"
        else:
            return None
        self.refusals.append(flaw)
        return flaw

    def _answer_as_secrets_manager(self, request):
        wanted = json.loads(request.body)["SecretId"]
        if flaw := self._judge(request, "secretsmanager", wanted.split(":")[3]):
            return json_error(400, "ExpiredTokenException" if flaw == "ExpiredToken" else "InvalidSignatureException")
        protocol = request.headers["x-amz-target"], request.headers["content-type"]
        if protocol != ("secretsmanager.GetSecretValue", "application/x-amz-json-1.1"):
            return json_error(400, "UnknownOperationException")

        self.fetched.append(wanted)
        # AWS also takes an ARN without the hyphen and the six characters at its end.
        found = next((each for each in self.secrets if wanted in (each, each[:-7])), None)
        if not found:
            return json_error(400, "ResourceNotFoundException")
        if not isinstance(value := self.secrets[found], str):
            return value
        return 200, {}, json.dumps({"ARN": found, "SecretString": value, "VersionStages": ["AWSCURRENT"]}).encode()

    def _answer_as_s3(self, request):
        if flaw := self._judge(request, "s3", REGION):
            status = 400 if flaw in ("ExpiredToken", "AuthorizationHeaderMalformed") else 403
            return s3_error(status, flaw, f"<Region>{REGION}</Region>" if "Malformed" in flaw else "")
        if request.headers["host"].startswith(f"{BUCKET}."):
            request = request._replace(target=f"/{BUCKET}{request.target}")

        self.s3_requests.append(request._replace(body=b""))
        return self.interfere(request) or self.pass_on(request)

    def pass_on(self, request):
        """Sends it to SeaweedFS, signed with the store's own keys."""
        address, date = urlsplit(self.store.url).netloc, datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        digest = request.headers.get("x-amz-content-sha256", hashlib.sha256(b"").hexdigest())
        headers = {"host": address, "x-amz-content-sha256": digest, "x-amz-date": date}
        scope = f"{date[:8]}/{REGION}/s3/aws4_request"
        proof = signature(request._replace(headers=headers), [*headers], scope, self.store.secret_key)
        login = f"Credential={self.store.access_key}/{scope}, SignedHeaders={';'.join(headers)}, Signature={proof}"

        with self.store.switch.inside(), contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as peer:
            peer.request(
                request.method, request.target, request.body, headers | {"authorization": f"AWS4-HMAC-SHA256 {login}"}
            )
            answer = peer.getresponse()
            return answer.status, {"ETag": answer.getheader("ETag", "")}, answer.read()
