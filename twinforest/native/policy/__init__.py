"""Deciding whom to treat: policy trees and Qini curves."""
