#include "sandboxctl/github.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "sandboxctl/libcurl.h"
#include "shared/cutover/utc.h"
#include "shared/worker-api/api.h"

#define API_VERSION "2022-11-28"
#define REQUEST_TIMEOUT_SEC 60L
#define BODY_MAX_BYTES (16 * MIB)
#define HEADERS_MAX_BYTES (64 * KIB)
#define PAGES_MAX 50
/* These two limit the retries, and the sum of the pauses before them, over all the requests for one run. */
#define RETRIES_MAX 4
#define PAUSES_MAX_SEC 150
/* GitHub asks for this pause after a rate limit that names none, and for a longer one each time. */
#define DEFAULT_PAUSE_SEC UINT64_C(60)

typedef struct Github {
    const GithubRules *rules;
    const char *token_variable, *token; /* both NULL if there is no token */
    CURL *curl;
    struct curl_slist *request_headers;
    char detail[CURL_ERROR_SIZE];
    uint64_t retries, paused_sec;

    /* The latest answer. */
    long status;
    Buf headers, body;
} Github;

#define set_option(g, option, value) ((void) libcurl.easy_setopt((g)->curl, CURLOPT_##option, value))

static void github_done(Github *g) {
    if (g->curl) {
        libcurl.easy_cleanup(g->curl);
        libcurl.slist_free_all(g->request_headers);
    }
    buf_done(&g->headers);
    buf_done(&g->body);
}

static size_t on_data(char *data, UNUSED size_t one, size_t length, void *buf) {
    return buf_append(buf, data, length) < 0 ? 0 : length;
}

static void add_header(Github *g, const char *line) {
    g->request_headers = libcurl.slist_append(g->request_headers, line);
}

static int add_token(Github *g, Error *err) {
    static const char *const variables[] = { "GH_TOKEN", "GITHUB_TOKEN" };

    for (size_t i = 0; i < ELEMENTS(variables) && !g->token; i++) {
        const char *token = getenv(variables[i]);
        if (!token || !*token)
            continue;
        if (!token_is_valid(token))
            return refuse(err, -EINVAL, "%s " TOKEN_RULE, variables[i]);

        autofree char *line = xasprintf("Authorization: Bearer %s", token);
        add_header(g, line);
        g->token_variable = variables[i];
        g->token = token;
    }
    return 0;
}

/* libcurl follows no redirect unless it is told to, and it checks the server against the system's
 * authorities. */
static int github_open(Github *g, Error *err) {
    int r = libcurl_load(err);
    if (r < 0)
        return r;
    g->curl = libcurl.easy_init();
    if (!g->curl)
        return fail(err, -ENOMEM, "set up libcurl");

    add_header(g, "Accept: application/vnd.github+json");
    add_header(g, "X-GitHub-Api-Version: " API_VERSION);
    r = add_token(g, err);
    if (r < 0)
        return r;

    g->headers.limit = HEADERS_MAX_BYTES;
    g->body.limit = BODY_MAX_BYTES;
    set_option(g, HTTPHEADER, g->request_headers);
    set_option(g, USERAGENT, "sandboxctl/" PROJECT_VERSION);
    set_option(g, ERRORBUFFER, g->detail);
    set_option(g, NOSIGNAL, 1L);
    set_option(g, TIMEOUT, REQUEST_TIMEOUT_SEC);
    set_option(g, HEADERFUNCTION, on_data);
    set_option(g, HEADERDATA, &g->headers);
    set_option(g, WRITEFUNCTION, on_data);
    set_option(g, WRITEDATA, &g->body);
    if (url_is_loopback_http(g->rules->api_url)) /* A proxy would see the token. */
        set_option(g, PROXY, "");
    return 0;
}

/* Returns a copy of a header's value in the latest answer, or NULL. */
static char *header_value(const Github *g, const char *name) {
    autofree char *start = xasprintf("\n%s:", name);
    const char *value = strcasestr(buf_string(&g->headers), start);
    if (!value)
        return NULL;

    value += strlen(start);
    value += strspn(value, " \t");
    return xmemdup0(value, strcspn(value, "\r\n"));
}

static bool header_number(const Github *g, const char *name, uint64_t *ret) {
    autofree char *value = header_value(g, name);
    return value && parse_u64(value, ret) >= 0;
}

static int request(Github *g, const char *url, Error *err) {
    buf_clear(&g->headers);
    buf_clear(&g->body);
    set_option(g, URL, url);

    CURLcode code = libcurl.easy_perform(g->curl);
    if (code == CURLE_WRITE_ERROR)
        return refuse(err, -EMSGSIZE, "%s sent more than %s of body or %s of headers", g->rules->api_url,
                      format_bytes(BODY_MAX_BYTES).text, format_bytes(HEADERS_MAX_BYTES).text);
    if (code != CURLE_OK)
        return refuse(err, -ECOMM, "%s: %s", g->rules->api_url,
                      *g->detail ? g->detail : libcurl.easy_strerror(code));
    (void) libcurl.easy_getinfo(g->curl, CURLINFO_RESPONSE_CODE, &g->status);

    if (g->status == 401)
        return refuse(err, -EACCES, "GitHub wants a valid token in %s",
                      g->token ? g->token_variable : "GH_TOKEN");
    /* Parts of an answer go into messages and into the attestation. */
    if (g->token && strstr(buf_string(&g->body), g->token))
        return refuse(err, -EBADMSG,
                      "%s answered HTTP %ld and repeated the token, so the answer is not shown",
                      g->rules->api_url, g->status);
    return 0;
}

/* Returns how many seconds to wait before asking again, by GitHub's rules for its rate limits, or 0 if
 * asking again would not help. */
static uint64_t pause_needed(const Github *g) {
    uint64_t now_sec = clock_usec(CLOCK_REALTIME) / USEC_PER_SEC, seconds, remaining, reset_sec;

    if (g->status >= 500)
        return g->retries + 1;
    if (g->status != 403 && g->status != 429)
        return 0;
    if (header_number(g, "retry-after", &seconds))
        return max_u64(seconds, 1);
    if (header_number(g, "x-ratelimit-remaining", &remaining) && remaining == 0 &&
        header_number(g, "x-ratelimit-reset", &reset_sec))
        return reset_sec > now_sec ? reset_sec - now_sec : 1;
    bool limited = g->status == 429 || strstr(buf_string(&g->body), "rate limit");
    return limited ? DEFAULT_PAUSE_SEC << g->retries : 0;
}

static int request_patiently(Github *g, const char *url, Error *err) {
    for (;; g->retries++) {
        int r = request(g, url, err);
        uint64_t seconds = r < 0 ? 0 : pause_needed(g);
        if (seconds == 0)
            return r;

        const char *trouble = g->status >= 500 ? "GitHub has a fault" : "GitHub's rate limit is reached";
        if (g->retries == RETRIES_MAX || seconds > PAUSES_MAX_SEC - g->paused_sec)
            return refuse(err, -EAGAIN, "%s (HTTP %ld); try again in %ju s", trouble, g->status,
                          (uintmax_t) seconds);
        log_notice("%s (HTTP %ld); waiting %ju s", trouble, g->status, (uintmax_t) seconds);
        g->paused_sec += seconds;
        sleep((unsigned) seconds);
    }
}

static int get(Github *g, const char *url, Json **ret, Error *err) {
    autoptr(json) Json *answer = NULL;

    int r = request_patiently(g, url, err);
    if (r < 0)
        return r;
    if (g->status / 100 == 3)
        return refuse(err, -EREMCHG,
                      "GitHub answered with a redirect, which is not followed; if %s has moved, policy/%s "
                      "needs its new name",
                      g->rules->repository, CUTOVER_RULES_FILE);
    if (g->status == 404)
        return refuse(err, -ENOENT,
                      "GitHub shows no such run in %s; a private repository needs a token in GH_TOKEN that "
                      "may read its Actions",
                      g->rules->repository);

    (void) json_parse(buf_string(&g->body), g->body.length, JSON_LIMITS_TRUSTED, &answer, NULL);
    const char *message = json_string(json_get(answer, "message"));
    if (g->status != 200 || !json_is(answer, JSON_OBJECT))
        return refuse(err, -EBADMSG, "%s answered HTTP %ld: %.300s", g->rules->api_url, g->status,
                      message ? message : "this is not the JSON of GitHub's API");
    *ret = move_ptr(&answer);
    return 0;
}

/* Gives the address of the next page, or NULL after the last. The header is a list of `<URL>; rel="NAME"`. */
static int next_page(const Github *g, char **ret_url, Error *err) {
    autofree char *links = header_value(g, "link");
    char *end = links ? strstr(links, ">; rel=\"next\"") : NULL;

    *ret_url = NULL;
    if (!end)
        return 0;
    *end = '\0';
    const char *bracket = strrchr(links, '<');
    const char *path = bracket ? startswith(bracket + 1, g->rules->api_url) : NULL;
    if (!path || *path != '/')
        return refuse(err, -EBADMSG, "the link to the next page leads away from %s, and is not followed",
                      g->rules->api_url);
    *ret_url = xstrdup(bracket + 1);
    return 0;
}

/* Keeps only what is judged, because the steps of a job can be long. */
static void add_jobs(const Json *page, Json *jobs) {
    static const char *const keys[] = { "name", "conclusion", "head_sha", "run_attempt" };

    JSON_FOREACH (job, json_get(page, "jobs")) {
        Json *kept = json_append(jobs, json_new_object());
        for (size_t i = 0; i < ELEMENTS(keys); i++)
            json_set(kept, keys[i], json_copy(json_get(job, keys[i])));
    }
}

static int list_jobs(Github *g, const char *run_url, Json *jobs, Error *err) {
    autofree char *url = xasprintf("%s/jobs?filter=all&per_page=100", run_url);
    uint64_t total = 0;

    for (unsigned pages = 0; url; pages++) {
        autoptr(json) Json *page = NULL;

        if (pages == PAGES_MAX)
            return refuse(err, -E2BIG, "the run has more than %d pages of jobs", PAGES_MAX);
        int r = get(g, url, &page, err);
        if (r < 0)
            return r;
        add_jobs(page, jobs);
        total = json_u64_or(json_get(page, "total_count"), 0);

        free(move_ptr(&url));
        r = next_page(g, &url, err);
        if (r < 0)
            return r;
    }
    if (jobs->count != total)
        return refuse(err, -EAGAIN, "GitHub counts %ju jobs, but listed %zu; try again", (uintmax_t) total,
                      jobs->count);
    return 0;
}

int github_read_run(const GithubRules *rules, uint64_t run_id, Json **ret_run, Json **ret_jobs, Error *err) {
    autodone(github) Github g = { rules };
    autofree char *url =
        xasprintf("%s/repos/%s/actions/runs/%ju", rules->api_url, rules->repository, (uintmax_t) run_id);
    autoptr(json) Json *run = NULL, *jobs = json_new_array();

    int r = github_open(&g, err);
    if (r >= 0)
        r = get(&g, url, &run, err);
    if (r >= 0)
        r = list_jobs(&g, url, jobs, err);
    if (r < 0)
        return r;

    *ret_run = move_ptr(&run);
    *ret_jobs = move_ptr(&jobs);
    return 0;
}
