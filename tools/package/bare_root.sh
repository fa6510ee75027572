#!/bin/sh
# usage: unshare --user --map-root-user --mount bare_root.sh SCRATCH FILE_LIST CHECKOUT COMMAND...
# Runs COMMAND in a private view of this machine that lacks the checkout and the listed files of /usr.
set -eu
scratch=$1 file_list=$2 checkout=$3
shift 3
mount -t tmpfs none "$scratch"
mkdir "$scratch/upper" "$scratch/work"
mount -t overlay overlay \
  -o "lowerdir=/usr,upperdir=$scratch/upper,workdir=$scratch/work,userxattr" /usr
xargs -0 rm -f <"$file_list"
mount -t tmpfs none "$checkout"
exec "$@"
