#include "shared/verify/verify-development.h"

#include "shared/verify/checks.h"

Json *verify_development_session_result(const Json *result, const SessionExpectations *expected) {
    Check c;

    if (check_begin(result, expected, &c)) {
        check_claims(&c, DEVELOPMENT_BACKEND);
        check_receipt(&c);
    }
    if (expected->common.production)
        find_fault(&c, &c.result.sandbox_backend,
                   "is the development backend, which never serves production");
    return c.findings;
}

Json *verify_development_result(const Json *result, const Expectations *expected) {
    return verify_development_session_result(result, &(SessionExpectations){ *expected, FORM_OPERATION });
}
