# The official postgres image with clogfs. Build it in a folder that holds one clogfs .deb:
#
#   docker build --build-arg POSTGRES_IMAGE=postgres:13 -t postgres-clogfs .
#
# The image must be one of those on Debian, since the Alpine ones have no glibc.
ARG POSTGRES_IMAGE=postgres:18
FROM ${POSTGRES_IMAGE}

# Unpacked and not installed, because the package lists of the oldest images are gone. Only a
# container that does not start as root needs more, which is Debian's fuse3.
RUN --mount=target=/context \
    dpkg-deb --fsys-tarfile /context/clogfs_*.deb | tar -x --keep-directory-symlink -C / && \
    clogfs --version

# Setting ENTRYPOINT clears CMD. The user, PGDATA, the volume and the stop signal are inherited.
ENTRYPOINT ["/usr/share/clogfs/container/entrypoint"]
CMD ["postgres"]
