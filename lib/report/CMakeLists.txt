rocesniff_library(report PACKET_PATH PUBLIC rocesniff::json rocesniff::capture nlohmann_json::nlohmann_json)
rocesniff_embed(rocesniff_report kChartJs ${CHART_JS})
rocesniff_embed(rocesniff_report kReportCss page.css)
rocesniff_embed(rocesniff_report kReportJs page.js)
