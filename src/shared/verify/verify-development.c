#include "shared/verify/verify-development.h"

#include "shared/verify/checks.h"

Json *verify_development_session_result(const Json *result, const SessionExpectations *expected) {
    Check c;

    check_common(result, expected, DEVELOPMENT_BACKEND, &c);
    if (expected->common.production)
        find_fault(&c, &c.result.sandbox_backend,
                   "is the development backend, which never serves production");
    return c.findings;
}

Json *verify_development_result(const Json *result, const Expectations *expected) {
    return verify_development_session_result(result, &(SessionExpectations){ *expected, FORM_OPERATION });
}
