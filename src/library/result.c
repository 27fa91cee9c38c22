/* The library's accessors for a verified result. */
#include "shared/protocol/result.h"

#include "base/alloc.h"
#include "library/private.h"
#include "shared/evidence/ledger.h"
#include "shared/evidence/record.h"

struct hws_result {
    Json *document, *findings;
    Json *texts; /* strings that were returned to the caller, kept until the result is freed */
    Buf output[2];
};

hws_result *judged_result_new(Json *document, Json *findings) {
    hws_result *result = new0(hws_result);

    *result = (hws_result){ document, findings, json_new_object() };
    return result;
}

void hws_result_free(hws_result *result) {
    if (!result)
        return;
    json_free(result->document);
    json_free(result->findings);
    json_free(result->texts);
    buf_done(&result->output[0]);
    buf_done(&result->output[1]);
    free(result);
}

static Status believed_status(const hws_result *result) {
    return result->findings->count == 0 ? result_status(result->document) : STATUS_ERROR;
}

bool hws_result_succeeded(const hws_result *result) {
    return believed_status(result) == STATUS_OK;
}

size_t hws_result_finding_count(const hws_result *result) {
    return result->findings->count;
}

static const char *finding_part(const hws_result *result, size_t index, const char *key) {
    return index < result->findings->count ? json_string(json_get(result->findings->items[index], key))
                                           : NULL;
}

const char *hws_result_finding_field(const hws_result *result, size_t index) {
    return finding_part(result, index, "field");
}

const char *hws_result_finding_problem(const hws_result *result, size_t index) {
    return finding_part(result, index, "problem");
}

static const char *remember_text(hws_result *result, const char *key, const Json *value) {
    if (!json_get(result->texts, key)) {
        autofree char *text = json_to_string(value, JSON_COMPACT);
        json_set_string(result->texts, key, text);
    }
    return json_string(json_get(result->texts, key));
}

const char *hws_result_get(hws_result *result, const char *field) {
    const Json *value = *field ? json_find(result->document, field) : result->document;
    autofree char *key = xasprintf("field %s", field);

    if (!value || value->type == JSON_NULL)
        return NULL;
    return value->type == JSON_STRING ? value->text : remember_text(result, key, value);
}

const char *hws_result_output(hws_result *result, const char *stream, size_t *ret_length) {
    if (!streq(stream, "stdout") && !streq(stream, "stderr"))
        return NULL;

    Buf *bytes = &result->output[streq(stream, "stderr")];
    if (!bytes->data)
        result_stream_bytes(result->document, stream, bytes);
    if (ret_length)
        *ret_length = bytes->length;
    return buf_string(bytes);
}

const char *hws_result_ledger_event(const hws_result *result) {
    return ledger_entry(believed_status(result))->event;
}

const char *hws_result_error_class(const hws_result *result) {
    return ledger_entry(believed_status(result))->error_class;
}

unsigned hws_result_http_status(const hws_result *result) {
    return ledger_entry(believed_status(result))->http_status;
}

static Json *ledger_record(const hws_result *result) {
    const Json *signed_record = json_find(result->document, "receipt.record");

    if (result->findings->count > 0)
        return record_of_rejection(result->findings);
    /* Of a chain's closing result there may be only the record. */
    if (json_get(result->document, "recordVersion") && signed_record)
        return json_copy(signed_record);
    return signed_record ? record_after_model(result->document, signed_record)
                         : record_from_result(result->document);
}

const char *hws_result_ledger_record(hws_result *result) {
    autoptr(json) Json *record = ledger_record(result);
    return remember_text(result, "record", record);
}
