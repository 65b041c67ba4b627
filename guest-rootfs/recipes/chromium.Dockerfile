# A headless Chromium, with its debugger on port 9222. Build it with: spacectl template build chromium --stock chromium
FROM template://seed
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    chromium-headless-shell fonts-dejavu-core fonts-noto-color-emoji && apt-get clean
USER user

# The VM is the sandbox.
CMD exec chromium-headless-shell --no-sandbox --disable-gpu --remote-debugging-port=9222 about:blank
HEALTHCHECK CMD curl --fail --silent --noproxy '*' http://127.0.0.1:9222/json/version
