#include "shared/cutover/statement.h"

Json *statement_new(const CutoverRules *rules, uint64_t now_sec, uint64_t days) {
    Json *statement = json_new_object();

    json_set_string(statement, "decision", rules->decision);
    json_set_string(statement, "issuedAt", format_utc(now_sec).text);
    json_set_string(statement, "expiresAt", format_utc(now_sec + days * SECONDS_PER_DAY).text);
    return statement;
}

int statement_add_approvals(Json *statement, const Json *approvals, Error *err) {
    if (!json_is(approvals, JSON_ARRAY))
        return refuse(err, -EINVAL, "expected an array of objects with role, approver and reference");
    json_set(statement, "approvals", json_copy(approvals));
    return 0;
}
