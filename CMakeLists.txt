cmake_minimum_required(VERSION 3.22)
project(clogfs VERSION 0.3.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The lab finds the clogfs program beside itself, in the build tree as in an installation.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(BUILD_TESTING "Build the test suites" ON)
option(CLOGFS_WERROR "Treat compiler warnings as errors" OFF)
# Most of the compiler's time, and clang-tidy's, goes to the libraries' headers. The price is that
# names in anonymous namespaces must differ within a target.
option(CMAKE_UNITY_BUILD "Compile each target as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(pugixml REQUIRED)
pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3>=3.12)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(mount REQUIRED IMPORTED_TARGET mount)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing>=2.1)
find_library(ROCKSDB_LIBRARY rocksdb REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(CLOGFS_VERSION="${PROJECT_VERSION}" FUSE_USE_VERSION=312)
# GCC 12 reports -Wrestrict inside std::string itself (GCC bug 105329), and takes the files of a
# unit for headers.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-subobject-linkage>"
                    $<$<BOOL:${CLOGFS_WERROR}>:-Werror>)

add_subdirectory(iosched)
add_subdirectory(clogengine)
add_subdirectory(clogengine/audit)
add_subdirectory(fusefs)
add_subdirectory(cli)
add_subdirectory(cli/doctor)
add_subdirectory(cli/setup)
add_subdirectory(rig)
add_subdirectory(crash)
# The lab is for developers.
if(NOT CLOGFS_BUNDLED_LIBRARIES)
  add_subdirectory(lab)
endif()
add_subdirectory(mount_scripts)
add_subdirectory(packaging)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
