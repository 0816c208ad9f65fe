from .data import DataConfig as DataConfig
