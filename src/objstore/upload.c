/* upload.c: the requests of a multipart upload. One part at a time is mapped, and each is tried again by
 * itself, with new keys if the old have expired. */
#include "objstore/upload.h"

#include <curl/curl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "objstore/xml.h"

#define PART_SIZE_MIN (16 * MIB)
#define PARTS_MAX 10000
#define SINGLE_PUT_MAX (5 * GIB)
#define ANSWER_MAX (64 * KIB)
#define UPLOAD_ID_MAX 1024
#define ETAG_MAX 256

/* S3 may take minutes to join the parts, and sends next to nothing meanwhile. */
#define COMPLETION_TIMEOUT (15 * MINUTE)

typedef struct Upload {
        Bucket *bucket;
        const char *key;
        int fd;
        size_t size;
        char *id;     /* Escaped for a URL. */
        Buffer parts; /* The elements that list those that the store has. */
} Upload;

static void upload_done(Upload *upload) {
        curl_free(upload->id);
        buffer_done(&upload->parts);
}

size_t upload_part_size(size_t file_size) {
        return MAX(PART_SIZE_MIN, roundup(howmany(file_size, PARTS_MAX), MIB));
}

static int put_range(const Upload *upload, const char *key, size_t offset, size_t size, Fault *fault) {
        char *content = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, upload->fd, (off_t) offset) : "";
        if (content == MAP_FAILED)
                return negative_errno();

        int r = bucket_request(upload->bucket, (BucketRequest) { "PUT", key, content, .content_size = size },
                               fault);
        if (size > 0)
                (void) munmap(content, size);
        return r;
}

static int begin(Upload *upload, Fault *fault) {
        auto_buffer Buffer answer = {};
        char id[UPLOAD_ID_MAX + 1];

        int r = bucket_request(upload->bucket,
                               (BucketRequest) { "POST", FORMAT("%s?uploads=", upload->key), "",
                                                 .answer = &answer, .answer_max = ANSWER_MAX },
                               fault);
        if (r < 0)
                return r;
        if (!xml_text(&answer, "UploadId", id, sizeof(id)) || !id[0])
                return fail(fault, FAULT_UNAVAILABLE, "the store gave no ID for a multipart upload");

        /* libcurl 8.14 signs an escaped plus sign as if it were a space. */
        if (strchr(id, '+'))
                return fail(fault, FAULT_UNAVAILABLE,
                            "the store's IDs for multipart uploads have a plus sign, which cannot be signed");

        upload->id = curl_easy_escape(NULL, id, 0);
        return upload->id ? 0 : -ENOMEM;
}

static int send_part(Upload *upload, size_t number, size_t offset, size_t size, Fault *fault) {
        auto_buffer Buffer key = {};

        int r = buffer_printf(&key, "%s?partNumber=%zu&uploadId=%s", upload->key, number, upload->id);
        if (r >= 0)
                r = put_range(upload, buffer_data(&key), offset, size, fault);
        if (r < 0)
                return r;

        const char *etag = aws_answer_header(&upload->bucket->client, "ETag");
        if (!etag || !etag[0] || strlen(etag) > ETAG_MAX || strpbrk(etag, "<>&"))
                return fail(fault, FAULT_UNAVAILABLE, "the store gave no ETag for a part of an upload");
        return buffer_printf(&upload->parts, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                             number, etag);
}

static int send_parts_and_complete(Upload *upload, const char *upload_key, Fault *fault) {
        size_t step = upload_part_size(upload->size);
        auto_buffer Buffer list = {};
        int r = 0;

        for (size_t offset = 0; r >= 0 && offset < upload->size; offset += step)
                r = send_part(upload, offset / step + 1, offset, MIN(step, upload->size - offset), fault);
        if (r >= 0)
                r = buffer_printf(
                        &list,
                        "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
                        "%s</CompleteMultipartUpload>",
                        buffer_data(&upload->parts));
        return r < 0 ? r
                     : bucket_request(upload->bucket,
                                      (BucketRequest) { "POST", upload_key, buffer_data(&list), list.size,
                                                        .timeout = COMPLETION_TIMEOUT,
                                                        .result = "CompleteMultipartUploadResult" },
                                      fault);
}

int upload_file(Bucket *bucket, const char *key, int fd, Fault *fault) {
        auto_buffer Buffer upload_key = {};
        struct stat status;

        if (fstat(fd, &status) < 0)
                return negative_errno();
        if (!S_ISREG(status.st_mode))
                return -ESPIPE;

        auto_cleanup(upload_done) Upload upload = { bucket, key, fd, .size = (size_t) status.st_size };
        if (upload.size <= PART_SIZE_MIN)
                return put_range(&upload, key, 0, upload.size, fault);

        /* Not every store can do multipart uploads. */
        int r = begin(&upload, fault);
        if (r < 0 && upload.size <= SINGLE_PUT_MAX)
                return put_range(&upload, key, 0, upload.size, fault);
        if (r >= 0)
                r = buffer_printf(&upload_key, "%s?uploadId=%s", key, upload.id);
        if (r < 0)
                return r;

        /* The store charges for the parts of an upload until it is completed or aborted. */
        r = send_parts_and_complete(&upload, buffer_data(&upload_key), fault);
        if (r < 0)
                (void) bucket_delete(bucket, buffer_data(&upload_key), &(Fault) {});
        return r;
}
