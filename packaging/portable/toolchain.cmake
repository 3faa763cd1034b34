# Builds against glibc 2.28. CLOGFS_TOOLCHAIN is the folder that scripts/install-toolchain.sh prints.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CLOGFS_TOOLCHAIN)
set(CMAKE_CXX_COMPILER ${CLOGFS_TOOLCHAIN}/compiler/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT "-include \"${CMAKE_CURRENT_LIST_DIR}/newer_glibc.h\"")

# Nothing of the build machine's may be found.
set(CLOGFS_BUNDLED_LIBRARIES ${CLOGFS_TOOLCHAIN}/libraries)
set(CMAKE_PREFIX_PATH ${CLOGFS_BUNDLED_LIBRARIES})
set(CMAKE_FIND_ROOT_PATH ${CLOGFS_BUNDLED_LIBRARIES})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${CLOGFS_BUNDLED_LIBRARIES}/lib/pkgconfig)

# The old kind of search path comes before LD_LIBRARY_PATH, which a server's environment often sets.
set(CMAKE_EXE_LINKER_FLAGS_INIT
  "-Wl,--disable-new-dtags,-z,relro,-z,now -Wl,-rpath-link,\"${CLOGFS_BUNDLED_LIBRARIES}/lib\"")
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/clogfs)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
