#include "shared/verify/verify-development.h"

#include "shared/protocol/result.h"
#include "shared/verify/checks.h"

Json *verify_development_result(const Json *result, const Expectations *expected) {
    Check c = check_common(result, expected, DEVELOPMENT_BACKEND);

    if (expected->production)
        finding_add(c.findings, "sandboxBackend",
                    "is the development backend, which never serves production");
    return c.findings;
}
