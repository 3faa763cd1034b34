find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_subdirectory(sim)
