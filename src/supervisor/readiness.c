#include "supervisor/readiness.h"
Json *readiness_health(UNUSED Supervisor *s) {
    return json_new_object();
}
int readiness_print(UNUSED Error *err) {
    return 1;
}
