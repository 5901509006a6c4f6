"""Tests of autograd and of vjp."""
