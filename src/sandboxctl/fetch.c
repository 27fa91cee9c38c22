#include "sandboxctl/fetch.h"

#include "base/alloc.h"
#include "sandboxctl/interrupt.h"
#include "sandboxctl/libcurl.h"
#include "sandboxctl/progress.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"
#include "shared/worker-api/api.h"

#define CONNECT_TIMEOUT_SEC 15L

typedef struct CurlCall {
    Fetch *fetch;
    CURL *curl;
    struct curl_slist *headers;
    Progress progress;
    unsigned interrupts_seen;
    int failure; /* the code with which one of our callbacks failed; err has the message */
    Error *err;
    char detail[CURL_ERROR_SIZE];
} CurlCall;

#define set_option(t, option, value) ((void) libcurl.easy_setopt((t)->curl, CURLOPT_##option, value))

static void call_done(CurlCall *t) {
    progress_done(&t->progress);
    libcurl.easy_cleanup(t->curl);
    libcurl.slist_free_all(t->headers);
}

static size_t on_upload(char *data, UNUSED size_t one, size_t room, void *context) {
    CurlCall *t = context;

    ssize_t n = read(*t->fetch->upload_fd, data, room);
    if (n < 0) {
        t->failure = fail(t->err, -errno, "read the file to upload");
        return CURL_READFUNC_ABORT;
    }
    if (n == 0 && t->fetch->gauge && t->fetch->gauge->has_failed) {
        t->failure = fail(t->err, -EIO, "read the file to upload");
        return CURL_READFUNC_ABORT;
    }
    /* Ctrl-C also ends the program that feeds our input pipe. Abort, so that what it wrote so far is not
     * saved as if it were the whole file. */
    if (interrupts_count() > 0) {
        t->failure = refuse(t->err, -EINTR, "interrupted");
        return CURL_READFUNC_ABORT;
    }
    t->fetch->upload_ended = n == 0;
    return (size_t) n;
}

static int take_body(CurlCall *t, const char *data, size_t length) {
    Fetch *f = t->fetch;

    (void) libcurl.easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &f->status);
    if (f->download_fd && f->status == 200) {
        int r = write_until_interrupted(*f->download_fd, data, length);
        return r < 0 ? fail(t->err, r, "write the download") : 0;
    }
    if (buf_append(&f->body, data, length) < 0)
        return refuse(t->err, -EMSGSIZE, "the answer is longer than any that a worker gives");
    return f->on_body && f->status == 200 ? f->on_body(f, length, t->err) : 0;
}

static size_t on_download(char *data, UNUSED size_t one, size_t length, void *context) {
    CurlCall *t = context;
    t->failure = take_body(t, data, length);
    return t->failure < 0 ? 0 : length;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    CurlCall *t = context;
    Fetch *f = t->fetch;

    progress_update(&t->progress, (uint64_t) (f->upload_fd ? sent : got),
                    (uint64_t) (f->upload_fd ? to_send : to_get));
    if (f->upload_fd && to_send > 0 && sent == to_send)
        f->upload_ended = true;
    if (f->upload_ended)
        progress_await_saving(&t->progress);

    if (!f->on_interrupt || interrupts_count() == t->interrupts_seen)
        return 0;
    if (t->interrupts_seen++ == 0 && f->on_interrupt(f))
        return 0;
    t->failure = refuse(t->err, -EINTR, "interrupted");
    return 1;
}

static void add_header(CurlCall *t, const char *name, const char *value) {
    autofree char *line = xasprintf("%s: %s", name, value);
    t->headers = libcurl.slist_append(t->headers, line);
}

static int set_headers(CurlCall *t) {
    const char *token = getenv(TOKEN_VARIABLE);
    if (!token || !*token)
        return refuse(t->err, -ENOKEY, "--url needs the worker's token in " TOKEN_VARIABLE);
    if (!token_is_valid(token))
        return refuse(t->err, -EINVAL, TOKEN_VARIABLE " " TOKEN_RULE);

    autofree char *credentials = xasprintf("Bearer %s", token);
    add_header(t, "Authorization", credentials);
    if (id_is_valid(t->fetch->run_id))
        add_header(t, RUN_HEADER, t->fetch->run_id);
    if (t->fetch->accept)
        add_header(t, "Accept", t->fetch->accept);
    if (t->fetch->json)
        add_header(t, "Content-Type", t->fetch->content_type ? t->fetch->content_type : JSON_TYPE);
    set_option(t, HTTPHEADER, t->headers);
    return 0;
}

static int set_destination(CurlCall *t) {
    const char *base = t->fetch->base_url;
    const char *host =
        startswith(base, "http://") ? startswith(base, "http://") : startswith(base, "https://");
    if (!host || !*host || strpbrk(host, "?#"))
        return refuse(t->err, -EINVAL, "--url takes a worker's address, such as http://127.0.0.1:8080");

    autofree char *url =
        xasprintf("%.*s%s", (int) strlen(base) - endswith(base, "/"), base, t->fetch->target);
    set_option(t, URL, url);
    /* Send ".." in a path unchanged, so that the worker can explain why it is refused. */
    set_option(t, PATH_AS_IS, 1L);

    /* Never use a proxy for a worker on this machine. The proxy would connect to its own loopback address,
     * and would see the token. */
    if (startswith(host, "127.0.0.1:") || startswith(host, "localhost:") || startswith(host, "[::1]:"))
        set_option(t, PROXY, "");
    const char *authorities = getenv("CURL_CA_BUNDLE");
    if (!authorities || !*authorities)
        authorities = getenv("SSL_CERT_FILE");
    if (authorities && *authorities)
        set_option(t, CAINFO, authorities);
    return 0;
}

static void set_transfer(CurlCall *t) {
    const Fetch *f = t->fetch;

    set_option(t, CUSTOMREQUEST, f->method);
    set_option(t, USERAGENT, "sandboxctl/" PROJECT_VERSION);
    set_option(t, ERRORBUFFER, t->detail);
    set_option(t, NOSIGNAL, 1L);
    set_option(t, CONNECTTIMEOUT, CONNECT_TIMEOUT_SEC);
    set_option(t, TCP_KEEPALIVE, 1L);
    set_option(t, BUFFERSIZE, (long) (256 * KIB));
    set_option(t, WRITEFUNCTION, on_download);
    set_option(t, WRITEDATA, t);
    set_option(t, XFERINFOFUNCTION, on_progress);
    set_option(t, XFERINFODATA, t);
    set_option(t, NOPROGRESS, 0L);

    if (f->json) {
        set_option(t, POSTFIELDSIZE_LARGE, (curl_off_t) f->json_length);
        set_option(t, POSTFIELDS, f->json);
    } else if (f->upload_fd) {
        set_option(t, UPLOAD, 1L);
        set_option(t, UPLOAD_BUFFERSIZE, (long) (256 * KIB));
        set_option(t, READFUNCTION, on_upload);
        set_option(t, READDATA, t);
        if (f->upload_bytes != NOT_GIVEN)
            set_option(t, INFILESIZE_LARGE, (curl_off_t) f->upload_bytes);
    }
    if (f->upload_fd || f->download_fd)
        t->progress = progress_start(f->upload_fd ? "Uploading" : "Downloading", f->gauge);
}

int fetch_perform(Fetch *f, Error *err) {
    int r = libcurl_load(err);
    if (r < 0)
        return r;

    autodone(call) CurlCall t = { .fetch = f, .curl = libcurl.easy_init(), .err = err };
    if (!t.curl)
        return fail(err, -ENOMEM, "set up libcurl");
    if (set_destination(&t) < 0 || set_headers(&t) < 0)
        return -EINVAL;
    set_transfer(&t);
    f->body.limit = RESULT_MAX_BYTES;

    autodone(interrupts) Interrupts interrupts = { 0 };
    if (f->on_interrupt && (r = interrupts_catch(&interrupts)) < 0)
        return fail(err, r, "catch Ctrl-C");
    CURLcode code = libcurl.easy_perform(t.curl);
    if (t.failure < 0)
        return t.failure;
    if (code != CURLE_OK)
        return refuse(err, -ECOMM, "%s: %s", f->base_url, *t.detail ? t.detail : libcurl.easy_strerror(code));
    (void) libcurl.easy_getinfo(t.curl, CURLINFO_RESPONSE_CODE, &f->status);
    return 0;
}

void fetch_done(Fetch *f) {
    buf_done(&f->body);
}

int url_append_escaped(Buf *url, const char *text, Error *err) {
    int r = libcurl_load(err);
    if (r < 0)
        return r;

    char *escaped = libcurl.easy_escape(NULL, text, 0);
    if (!escaped)
        return fail(err, -ENOMEM, "make a URL");
    buf_append_string(url, escaped);
    libcurl.free(escaped);
    return 0;
}
