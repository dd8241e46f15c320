# Flags of `proa agent`, for proa-agent.service. `proa agent --help` lists them.
#
# Only the first start needs these, with what `proa token create` printed:
# server: https://192.0.2.1:6443
# token: proa1.…
