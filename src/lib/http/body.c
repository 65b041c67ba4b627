/* body.c: receives a request's body, either whole or in pieces.
 *
 * The connection stays suspended after the headers until the task asks for the body or answers without it. A
 * whole body is collected up to a limit, and charged to the request's account as it grows. A body in pieces
 * has no limit: the connection is suspended whenever the task falls behind, which holds the client back. */
#include "lib/http/internal.h"
#include "lib/task/offload.h"

#define PIECE_BACKLOG (256 * KIB)
#define BODY_VALUES_CHARGED 65536 /* No body with more JSON values is parsed. */

void body_drop(HttpRequest *request) {
        charge_release(&request->body_charge);
        buffer_done(&request->body);
}

void body_fail(HttpRequest *request, int error) {
        request->body_error = error;
        body_drop(request);
        task_wake(request->task);
}

void body_want(HttpRequest *request) {
        if (request->body_state == BODY_UNDECIDED)
                request->body_state = BODY_WANTED;
        connection_resume(request->connection);
}

static void take_body(HttpRequest *request, const char *data, size_t size) {
        if (request->status != 0 || request->body_error < 0)
                return;

        if (size > request->body_limit - request->body.size)
                body_fail(request, -EMSGSIZE);
        else if ((!request->body_in_pieces &&
                  charge_resize(&request->body_charge, request->body.size + size) < 0) ||
                 buffer_append(&request->body, data, size) < 0)
                body_fail(request, -ENOBUFS);
}

/* A body in pieces is never refused for lack of memory. Its pieces get smaller instead. */
static bool has_room_for_piece(HttpRequest *request) {
        return request->body.size < PIECE_BACKLOG &&
               charge_resize(&request->body_charge, request->body.size) >= 0;
}

void body_receive(HttpRequest *request, const char *data, size_t size) {
        Connection *connection = request->connection;

        if (request->body_state == BODY_WANTED)
                request->body_deadline = after(TRANSFER_TIMEOUT);
        request->body_state = BODY_ARRIVING;
        if (size > 0)
                take_body(request, data, size);

        if (request->body_in_pieces && request->status == 0) {
                task_wake(request->task);
                connection_set_timeout(connection, after(TRANSFER_TIMEOUT));
                if (!has_room_for_piece(request))
                        connection_suspend(connection);
                return;
        }

        usec_t stall = after(request->server->limits.stall_timeout);
        connection_set_timeout(connection, MIN(stall, request->body_deadline));
}

/* The body arrives outside the task, where a charge would not find the account by itself. */
static void charge_body_to_account(HttpRequest *request) {
        if (request->body_charge.size == 0)
                request->body_charge.account = request->account;
}

static void hand_over_body(HttpRequest *request, Buffer *ret) {
        *ret = request->body;
        request->body = (Buffer) {};
}

int http_read_piece(HttpRequest *request, Buffer *ret) {
        request->body_in_pieces = true;
        request->body_limit = SIZE_MAX;
        charge_body_to_account(request);

        while (request->body.size == 0 && request->body_state != BODY_COMPLETE && request->body_error == 0) {
                if (!request->connection)
                        return -ECONNRESET;
                body_want(request);
                connection_set_timeout(request->connection, after(TRANSFER_TIMEOUT));
                (void) task_park(NEVER);
        }
        if (request->body_error < 0)
                return request->body_error;

        charge_release(&request->body_charge);
        hand_over_body(request, ret);
        return ret->size > 0;
}

typedef struct WholeBody {
        Buffer text;
        size_t size_as_json;
} WholeBody;

static int estimate_size(void *userdata) {
        WholeBody *body = userdata;

        body->size_as_json =
                json_estimate_size(buffer_data(&body->text), body->text.size, BODY_VALUES_CHARGED);
        return 0;
}

/* The body leaves the request first, since another task may cut that off while a thread reads the body. */
static int take_whole_body(HttpRequest *request, Buffer *ret) {
        WholeBody body = {};

        hand_over_body(request, &body.text);
        (void) offload_if(body.text.size > OFFLOAD_SIZE, estimate_size, &body);

        int r = request->body_error ?: charge_resize(&request->body_charge, body.size_as_json);
        if (r < 0) {
                buffer_done(&body.text);
                body_drop(request);
                return r;
        }
        *ret = body.text;
        return 0;
}

int http_read_body(HttpRequest *request, size_t limit, Buffer *ret) {
        if (!http_header(request, "transfer-encoding") && http_body_length(request) > (int64_t) limit)
                return request->body_error = -EMSGSIZE;

        /* A buffer that doubled would copy megabytes on the loop. Room that stays unused takes no memory. */
        if (http_body_length(request) > 0 && http_body_length(request) <= (int64_t) limit)
                (void) buffer_reserve(&request->body, (size_t) http_body_length(request));

        request->body_limit = limit;
        charge_body_to_account(request);
        if (request->body_state == BODY_UNDECIDED)
                body_want(request);
        while (request->body_state != BODY_COMPLETE && request->body_error == 0) {
                if (!request->connection)
                        return -ECONNRESET;
                (void) task_park(NEVER);
        }
        return request->body_error < 0 ? request->body_error : take_whole_body(request, ret);
}
