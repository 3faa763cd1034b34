#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

CLOGFS_ON_EACH_VERSION(Audit);
CLOGFS_ON_EACH_VERSION(AuditAtRest);

}  // namespace
}  // namespace clogfs::test
