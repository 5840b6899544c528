# SPDX-License-Identifier: MIT
"""Arrays and dictionaries over the C module. Nothing here imports a framework."""
