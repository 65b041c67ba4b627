/* route.h: one entry of a route table. */
#pragma once

typedef struct Call Call;

typedef enum Access {
        ACCESS_ADMIN, /* First, so that a route which names none is closed. Under /admin/api/v1. */
        ACCESS_KEY,
        ACCESS_SESSION, /* The data plane: an attach token. */
        ACCESS_PUBLIC,
        ACCESS_GUEST,  /* What envd serves in E2B: the sandbox's access token, or a signature. */
        ACCESS_VOLUME, /* The volume's token. */
        ACCESS_UPLOAD, /* The token in an upload's URL. */
} Access;

/* Each OpenAPI document holds one tier and those before it. */
typedef enum Tier {
        TIER_SUPPORTED,
        TIER_INCUBATING,
        TIER_FULL,
} Tier;

typedef enum RouteFlags {
        ROUTE_IDEMPOTENT = 1 << 0, /* Needs an Idempotency-Key. */
        ROUTE_PAGED = 1 << 1,      /* The response is a page of its schema. */
        ROUTE_STREAMS = 1 << 2,    /* May answer with server-sent events. */
        ROUTE_RESUMES = 1 << 3,    /* Its stream honours Last-Event-ID. */
        ROUTE_FILTERS_KIND = 1 << 4,
        ROUTE_AT_ROOT = 1 << 5, /* Not under a version prefix. */
        ROUTE_UPLOADS = 1 << 6, /* Its body is a file of any size, which the handler reads. */
        ROUTE_DOWNLOADS = 1 << 7,
        ROUTE_BODY_OPTIONAL = 1 << 8,
        ROUTE_ON_FILES = 1 << 9,    /* Its idempotency key is the sandbox's own. */
        ROUTE_HOLDS_FILE = 1 << 10, /* Its body may be as large as FILE_BODY_MAX. */
        ROUTE_QUERIES_PATH = 1 << 11,
        ROUTE_SOCKET = 1 << 12,      /* A WebSocket, whose token may come in its first frame. */
        ROUTE_PROXIES = 1 << 13,     /* Any method, and any path below it. */
        ROUTE_ALSO_SHARED = 1 << 14, /* Under the admin prefix too, where it acts for the operator. */
        ROUTE_QUERIES_AFTER = 1 << 15,
        ROUTE_QUERIES_PERIOD = 1 << 16,
        ROUTE_ANSWERS_TEXT = 1 << 17,
        ROUTE_REVERSES = 1 << 18,         /* Takes ?newest_first=true. */
        ROUTE_WITHOUT_DATABASE = 1 << 19, /* If that is away, the handler has the key checked. */
        ROUTE_AUDITED = 1 << 20,          /* Is in the audit trail, as every change by an admin is. */
        ROUTE_REVOKES = 1 << 21,          /* Takes access away, so it works past the organization's rate. */
} RouteFlags;

typedef enum Wire {
        WIRE_JSON,
        WIRE_RAW,    /* The handler reads the body. */
        WIRE_UNARY,  /* The Connect protocol. */
        WIRE_STREAM, /* The same, with the request in an envelope and the replies too. */
        WIRE_DUPLEX, /* The handler reads the envelopes. */
} Wire;

typedef struct Route {
        const char *method, *path;
        Access access;
        Tier tier;
        unsigned flags, status;
        const char *request, *response; /* Names in schemas.json. */
        int (*handler)(Call *call);
        const char *operation_id, *summary;
        Wire wire;
} Route;
