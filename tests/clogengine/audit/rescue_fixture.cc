#include "tests/clogengine/audit/rescue_fixture.h"

namespace clogfs::test {

CLOGFS_ON_EACH_VERSION(Rescuing);
INSTANTIATE_TEST_SUITE_P(, RescuingOnce, testing::Values(TestBindirs().front()),
                         VersionFixture::NameOf);

}  // namespace clogfs::test
