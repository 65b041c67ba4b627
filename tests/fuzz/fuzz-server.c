/* fuzz-server.c: the HTTP server, with the input as all that one client sends. The request's path chooses how
 * the handler reads the body and how it answers. Every handler must have returned once the client has gone.
 */
#include <sys/socket.h>
#include <sys/un.h>

#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/http/server.h"

#define TURNS_MAX 1000000

static int running;

static void read_form(HttpRequest *request) {
        for (int more = 1; more > 0;) {
                auto_json json_t *parts = json_array();
                auto_buffer Buffer piece = {};

                more = http_read_piece(request, &piece);
                if (more >= 0 && http_parse_form(request, more > 0 ? &piece : NULL, parts) < 0)
                        return;
        }
}

static void handle(HttpRequest *request, void *) {
        const char *path = http_path(request) ?: "";
        auto_buffer Buffer body = {};

        running++;
        if (strchr(path, 'f'))
                read_form(request);
        else if (strchr(path, 'b'))
                require(http_read_body(request, 64, &body) < 0 || body.size <= 64);

        if (strchr(path, 's')) {
                http_stream_begin(request, 200);
                require(buffer_append_text(http_stream_buffer(request), path) >= 0);
        } else {
                http_respond_text(request, 200, "text/plain", &body);
        }
        running--;
}

static const struct sockaddr_un *start_server(void) {
        static struct sockaddr_un address;

        if (address.sun_family == AF_UNIX)
                return &address;

        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        address.sun_family = AF_UNIX;
        text_format(address.sun_path + 1, sizeof(address.sun_path) - 1, "fuzz %s", uuid_new().text);
        require(fd >= 0 && bind(fd, (struct sockaddr *) &address, sizeof(address)) == 0 &&
                listen(fd, 1) == 0 && http_serve(fd, handle, NULL) >= 0);
        return &address;
}

static void run_until_idle(void) {
        for (int turns = 0; sd_event_run(task_event(), 0) > 0; turns++)
                require(turns < TURNS_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

        require(fd >= 0 &&
                connect(fd, (const struct sockaddr *) start_server(), sizeof(struct sockaddr_un)) == 0);
        (void) send(fd, data, size, MSG_NOSIGNAL);
        run_until_idle();
        fd_close(&fd);

        /* The server may have put off the rest of its work to a timer. */
        run_until_idle();
        for (usec_t deadline = after(SEC); running > 0; (void) sd_event_run(task_event(), MSEC))
                require(monotonic() < deadline);
        return 0;
}
